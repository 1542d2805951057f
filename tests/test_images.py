"""What readers give: checked images, their way back to the source, and only the asked-for visit."""

import io
import struct
import sys
from datetime import date

import numpy as np
import pytest
from PIL import Image
from pydicom import uid

import rnfl_ray
from rnfl_ray import readers
from rnfl_ray.core.geometry import Stated
from rnfl_ray.core.image import Transform, Visit
from rnfl_ray.core.scan import Boundaries, Scan
from rnfl_ray.readers import lookup
from rnfl_ray.readers.wishes import Wishes, header_fields
from rnfl_ray.steps.opening import open_images
from tests.dicom_files import dataset_of, tomography, written
from tests.pages import draw_page
from tests.photos import left_eye
from tests.runs import without_ray  # noqa: F401
from tests.scans import PATIENT, as_vol, encode, row_of

ALL_FIELDS = "visit_date,age,subject"


@pytest.mark.parametrize(
    "pixels",
    [np.zeros((4, 4)), np.zeros((4, 4, 2), "u1"), np.zeros(4, "u1"), np.zeros((0, 4), "u1")],
)
def test_an_image_is_checked_when_it_is_built(pixels):
    with pytest.raises(ValueError, match="grey or RGB uint8"):
        Scan(pixels)


def test_a_scan_refuses_lines_of_another_width():
    with pytest.raises(ValueError, match="each column"):
        Scan(np.zeros((4, 4), np.uint8), device_lines=Boundaries(np.ones(3), np.ones(3)))


def test_a_transform_and_its_inverse_give_the_point_back(rng):
    for _ in range(50):
        there, point = Transform(*rng.uniform(0.1, 8, 2), *rng.uniform(0, 900, 2)), rng.random(2)
        assert there.inverse().apply(*there.apply(*point)) == pytest.approx(point)
    assert Transform(4, 4).apply(0, 0) == (1.5, 1.5)


def test_each_scan_on_a_page_knows_its_part_and_its_place(healthy, rng):
    page = draw_page(rng, [healthy.pixels] * 2, paper=(255, 255, 255), zoom=1)
    scans = list(lookup.read_images(io.BytesIO(encode(page)), Wishes()))
    assert [scan.part for scan in scans] == ["OD", "OS"]
    for scan in scans:
        x, y = map(round, scan.to_source.apply(100, 200))
        assert np.array_equal(page[y : y + 9, x : x + 9], scan.pixels[200:209, 100:109])


@pytest.mark.usefixtures("without_ray")
def test_a_new_format_with_many_images_is_one_new_module(healthy, tmp_path, monkeypatch, request):
    (tmp_path / "stack.py").write_text(
        "import numpy as np\n"
        "from rnfl_ray.core.scan import Scan\n"
        "def recognises(start): return start.startswith(b'\\x93NUMPY')\n"
        "def read(file, wishes):\n"
        "    for number, ring in enumerate(np.load(file)):\n"
        "        yield Scan(ring, part=f'ring{number}')\n"
    )
    monkeypatch.setattr(readers, "__path__", [*readers.__path__, str(tmp_path)])
    lookup._readers.cache_clear()
    request.addfinalizer(lookup._readers.cache_clear)
    request.addfinalizer(lambda: sys.modules.pop("rnfl_ray.readers.stack"))
    np.save(tmp_path / "exam.npy", [healthy.pixels, 0 * healthy.pixels, healthy.pixels])

    results = rnfl_ray.score(tmp_path / "exam.npy", tmp_path / "out", device="spectralis").results
    assert list(results.id) == [f"exam.npy#ring{number}" for number in range(3)]
    assert list(results.status) == ["ok", "rejected", "ok"]


def test_score_image_takes_what_python_users_have_in_hand(healthy, tmp_path):
    expected = row_of(healthy.pixels)["rnfl_global_um"]
    picture, just_written = Image.fromarray(healthy.pixels), io.BytesIO()
    picture.save(just_written, "PNG")
    picture.save(tmp_path / "scan.png")
    with open(tmp_path / "scan.png", "rb") as file, Image.open(tmp_path / "scan.png") as opened:
        pictures = [picture.convert(mode) for mode in ("L", "LA", "RGB", "RGBA", "P")]
        arrays = [*map(np.asarray, pictures[:4]), healthy.pixels[..., None]]
        buffers = [just_written, bytearray(just_written.getvalue()), just_written.getbuffer()]
        for given in (file, opened, *pictures, *arrays, *buffers):
            assert row_of(given)["rnfl_global_um"] == expected


def test_what_is_no_image_gets_a_message_that_says_so(healthy, tmp_path):
    (tmp_path / "scan.png").write_bytes(encode(healthy.pixels))
    with open(tmp_path / "scan.png") as as_text:
        for given in (as_text, None, 7, ["scan.png"]):
            with pytest.raises(rnfl_ray.UsageError, match="is no image"):
                row_of(given)
    for array in (np.zeros((3, 99, 99)), np.array([["a"]]), np.zeros(9)):
        assert row_of(array)["reason"] == "unsupported_format"
    assert row_of(Image.open(io.BytesIO(encode(healthy.pixels)[:9000])))["reason"] == "damaged_file"


def vol_with_dates(scan, examined, born):
    data = bytearray(as_vol(scan))
    struct.pack_into("<Q", data, 88, (examined - date(1601, 1, 1)).days * 864 * 10**9 + 10**11)
    struct.pack_into("<d", data, 164, (born - date(1899, 12, 30)).days)
    return bytes(data)


def visit_in(data, asked):
    ((_, image),) = open_images(data, Stated(), Stated(), from_header=header_fields(asked))
    return image.visit


def test_a_header_gives_only_what_is_asked(healthy):
    photo = dataset_of(left_eye(), uid.OphthalmicPhotography8BitImageStorage, StudyDate="20191231")
    for data in (
        vol_with_dates(healthy, date(2019, 12, 31), date(1970, 1, 1)),
        tomography(healthy.pixels, AcquisitionDateTime="20191231093000", StudyDate="20000101"),
        written(photo),
    ):
        assert visit_in(data, ALL_FIELDS) == Visit(PATIENT.decode(), "2019-12-31", 49)
        assert visit_in(data, ["age"]) == Visit(age=49)
        assert visit_in(data, None) == Visit()
    assert visit_in(as_vol(healthy), ALL_FIELDS) == Visit(PATIENT.decode())
    assert visit_in(tomography(healthy.pixels, PatientAge="061Y"), "age") == Visit(age=61)
    with pytest.raises(rnfl_ray.UsageError, match="cannot take 'birth_date'"):
        header_fields("age, birth_date")


@pytest.mark.usefixtures("without_ray")
def test_real_headers_give_the_visit_and_never_the_birth_date(real_data, tmp_path):
    circles = real_data / "oct-circles/*.vol"
    results = rnfl_ray.score(circles, tmp_path, from_header="visit_date,age").results
    assert set(zip(results.visit_date, results.age, strict=True)) == {("2020-01-01", 50)}
    assert "subject" not in results
    written_text = b"".join(file.read_bytes() for file in tmp_path.rglob("*.*"))
    assert PATIENT not in written_text
    assert b"1970-01-01" not in written_text


@pytest.mark.usefixtures("without_ray")
def test_an_eye_from_the_path_is_checked_against_header_and_anatomy(healthy, tmp_path):
    (folder := tmp_path / "site/P1").mkdir(parents=True)
    (folder / "OS.vol").write_bytes(as_vol(healthy, eye=b"OD"))
    (folder / "OD.jpg").write_bytes(encode(left_eye(), "JPEG"))
    (folder / "OS.png").write_bytes(encode(healthy.pixels))
    options = {"layout": "{subject}/{eye}*", "device": "spectralis"}
    results = rnfl_ray.score(tmp_path / "site", tmp_path / "out", **options).results
    results = results.fillna({"reason": ""})
    assert results.set_index("id")[["eye", "eye_source", "reason"]].T.to_dict("list") == {
        "P1/OS.vol": ["OD", "header", "conflicting_sources"],
        "P1/OD.jpg": ["OD", "path", "conflicting_sources"],
        "P1/OS.png": ["OS", "path", ""],
    }
