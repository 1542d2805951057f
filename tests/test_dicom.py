import logging

import gdcm
import numpy as np
import pytest
from pydicom import dcmread, uid
from pydicom.encaps import encapsulate

from rnfl_ray.core.geometry import Stated
from rnfl_ray.readers import dicom
from rnfl_ray.steps.opening import open_images
from tests.dicom_files import dataset_of, item, ring, tomography, tomography_dataset, written
from tests.pages import as_pdf, draw_page, rows_of
from tests.scans import PATIENT, SCALE, as_vol, decode_scan, encode


def opened(data):
    ((record, image),) = open_images(data, Stated(), Stated())
    assert record.failure is None
    return image


def as_jpeg(dataset, pixels):
    dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    dataset.PixelData = encapsulate([encode(pixels, "JPEG", quality=95)])
    dataset["PixelData"].VR = "OB"
    return written(dataset)


def test_tomography_gives_the_row_of_the_vol(healthy):
    (row,) = rows_of(tomography(healthy.pixels, Manufacturer="Heidelberg Engineering"))
    (expected,) = rows_of(as_vol(healthy))
    same = [name for name in row if name != "checksum" and not name.startswith("device")]
    assert {n: row[n] for n in same} == pytest.approx({n: expected[n] for n in same}, abs=0.01)


@pytest.mark.parametrize(
    "syntax",
    [
        "ImplicitVRLittleEndian",
        "RLELossless",
        "JPEGLosslessProcess14_1",
        "JPEGLSLossless",
        "JPEG2000Lossless",
    ],
)
@pytest.mark.parametrize("depth", [np.uint8, np.uint16])
def test_what_gdcm_compresses_is_read_back(healthy, tmp_path, syntax, depth):
    pixels = healthy.pixels.copy()
    pixels[0, 0] = 255
    file = tmp_path / "scan.dcm"
    stored = pixels.astype(depth) * depth(1 if depth is np.uint8 else 16)
    # GDCM's file reader aborts on tomography, so the attributes are added afterwards.
    file.write_bytes(written(dataset_of(stored, uid.SecondaryCaptureImageStorage)))
    reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.Writer()
    reader.SetFileName(str(file))
    assert reader.Read()
    target = gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax))
    change.SetTransferSyntax(target)
    change.SetInput(reader.GetImage())
    assert change.Change()
    reader.GetFile().GetDataSet().Replace(change.GetOutput().GetDataElement())
    reader.GetFile().GetHeader().SetDataSetTransferSyntax(target)
    writer.SetFile(reader.GetFile())
    writer.SetFileName(str(file))
    assert writer.Write()

    compressed, dataset = dcmread(file), tomography_dataset(stored)
    assert compressed.file_meta.TransferSyntaxUID == target.GetString()
    dataset.file_meta.TransferSyntaxUID = target.GetString()
    dataset["PixelData"] = compressed["PixelData"]
    scan = opened(written(dataset))
    assert np.array_equal(scan.pixels, pixels)
    assert scan.geometry.axial_um_per_px == pytest.approx(SCALE)


def test_other_encodings_give_the_same_picture(healthy):
    pixels = healthy.pixels
    deflated = tomography_dataset(pixels)
    deflated.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    plain = tomography_dataset(pixels, SpecificCharacterSet="ISO_IR 100")
    whole = written(plain)
    for data in (
        as_jpeg(tomography_dataset(pixels), pixels),
        written(deflated),
        whole[whole.index(b"\x08\x00\x05\x00") :],
        tomography(255 - pixels, photometric="MONOCHROME1"),
    ):
        assert np.corrcoef(opened(data).pixels.ravel(), pixels.ravel())[0, 1] > 0.99


@pytest.mark.parametrize(
    ("side", "start", "clockwise", "order"),
    [
        ("R", "left", True, "tsnit"),
        ("R", "left", False, "tinst"),
        ("R", "right", False, "nstin"),
        ("L", "right", False, "tsnit"),
        ("L", "left", True, "nstin"),
        ("L", "left", False, "nitsn"),
        ("R", "top", True, None),
        ("U", "left", True, None),
    ],
)
def test_the_order_follows_the_scans_path_and_the_eye(healthy, side, start, clockwise, order):
    data = tomography(healthy.pixels, side=side, path=ring(768, start, clockwise))
    geometry = opened(data).geometry
    assert (geometry.order, geometry.eye) == (order, {"R": "OD", "L": "OS"}.get(side))


def test_the_scale_is_the_row_spacing_wherever_it_stands_and_never_a_placeholder(healthy):
    def scale(**attributes):
        data = tomography(healthy.pixels, SharedFunctionalGroupsSequence=[], **attributes)
        return opened(data).geometry.axial_um_per_px

    per_frame = [item(PixelMeasuresSequence=[item(PixelSpacing=[0.002, 0.014])])]
    assert scale(PerFrameFunctionalGroupsSequence=per_frame) == pytest.approx(2)
    assert scale(PixelSpacing=[0.0026, 0.014]) == pytest.approx(2.6)
    assert scale(PixelSpacing=[1, 1]) is scale() is None


def test_sources_that_disagree_are_reviewed(healthy):
    backwards = {"path": ring(768, clockwise=False), "ManufacturerModelName": "SPECTRALIS"}
    for data, options in [
        (tomography(healthy.pixels, ImageLaterality="L"), {}),
        (tomography(healthy.pixels), {"eye": "OS"}),
        (tomography(healthy.pixels, **backwards), {}),
        (tomography(healthy.pixels, Manufacturer="Topcon"), {"device": "spectralis"}),
    ]:
        assert rows_of(data, **options)[0]["reason"] == "conflicting_sources"


def test_photography_is_a_photo_with_its_eye_and_colours():
    pixels = np.full((120, 160, 3), (190, 80, 30), np.uint8)
    kind = uid.OphthalmicPhotography8BitImageStorage
    lossy = dataset_of(pixels, kind, Modality="OP", ImageLaterality="L")
    lossy.PhotometricInterpretation = "YBR_FULL_422"
    photo = opened(as_jpeg(lossy, pixels))
    assert photo.geometry.eye == "OS"
    assert np.abs(photo.pixels - pixels.astype(int)).max() < 4
    ((record, _),) = open_images(written(dataset_of(pixels[..., 1], kind)), Stated(), Stated())
    assert record.modality == "fundus"


def test_a_report_inside_dicom_is_read_as_a_page(healthy, rng):
    page = draw_page(rng, [healthy.pixels], zoom=1)
    expected = pytest.approx(rows_of(as_vol(healthy))[0]["rnfl_global_um"], abs=1)
    for dataset in (
        dataset_of(page, uid.SecondaryCaptureImageStorage, PixelSpacing=[0.01, 0.01]),
        dataset_of(None, uid.EncapsulatedPDFStorage, EncapsulatedDocument=as_pdf(page)),
    ):
        assert rows_of(written(dataset), device="spectralis")[0]["rnfl_global_um"] == expected


def test_what_is_no_circle_scan_gets_its_reason(healthy, monkeypatch):
    pixels = healthy.pixels
    huge = tomography_dataset(pixels)
    huge.Rows = huge.Columns = 60_000
    deflated = tomography_dataset(np.zeros((2000, 2000), np.uint8))
    deflated.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    monkeypatch.setattr(dicom, "MAX_FILE_BYTES", 1_000_000)
    line = [item(CodeValue="128281", CodingSchemeDesignator="DCM")]
    for data, reason in [
        (tomography(np.stack([pixels] * 3)), "not_a_circle"),
        (tomography(pixels, orientation="LINEAR", path=[9.0, 0.0, 9.0, 768.0]), "not_a_circle"),
        (tomography(pixels, path=ring(1536)[:1536]), "not_a_circle"),
        (tomography(pixels, ScanPatternTypeCodeSequence=line), "not_a_circle"),
        (written(dataset_of(pixels, uid.CTImageStorage, Modality="CT")), "unsupported_format"),
        (written(dataset_of(None, uid.BasicTextSRStorage)), "unsupported_format"),
        (tomography(pixels)[:-5000], "damaged_file"),
        (written(huge), "too_large"),
        (written(deflated), "too_large"),
    ]:
        (row,) = rows_of(data)
        assert (row["reason"], row["rnfl_global_um"]) == (reason, None)
        assert "Export" in row["message"]


def test_a_damaged_header_never_surprises_the_reader_or_shows_the_patient(healthy, rng, caplog):
    caplog.set_level(logging.INFO)
    whole = tomography(healthy.pixels[::4, ::4].copy(), path=ring(8))
    header = len(whole) - 124 * 192
    for _ in range(300):
        data = bytearray(whole)
        for place in rng.integers(132, header, 2):
            data[place] = rng.integers(256)
        ((record, _),) = open_images(bytes(data), Stated(), Stated())
        assert record.failure is None or record.failure.reason != "internal_error"
        assert PATIENT.decode()[:6] not in repr(record)
    assert PATIENT.decode()[:6] not in caplog.text


def test_real_circles_agree_as_vol_and_as_dicom(real_data):
    for file in real_data.glob("oct-circles/*.vol"):
        pixels = decode_scan(file.read_bytes()).pixels
        (row,) = rows_of(as_jpeg(tomography_dataset(pixels), pixels))
        assert row["rnfl_global_um"] == pytest.approx(rows_of(file)[0]["rnfl_global_um"], abs=2)
