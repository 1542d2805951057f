import glob
import io
import re
import zipfile
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from rnfl_ray import UsageError
from rnfl_ray.sources.files import write_bytes
from rnfl_ray.sources.inputs import list_inputs

CLEAN = "path,id,eye,axial_um_per_px,age,true_rnfl_global_um\nscans/a.png,007,OD,3.87,61.5,99.5\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "m.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return list_inputs([tmp_path / "m.csv"])

    return read


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", ";").replace("3.87", "3,87").replace(".5", ",5"),
        "Cohort of 2026\n\n" + CLEAN.replace("\n", "\n,,,,,\n\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("path,id,eye,axial_um_per_px,age", "Path,ID, Eye ,Axial um per px,AGE"),
        CLEAN.replace("scans/", ".\\scans\\").replace("OD", "right"),
        *(CLEAN.replace("path", name) for name in ("File", "Filename", "File name", "Image Path")),
        *(CLEAN.replace("_um", f"_{mu}m") for mu in "\N{GREEK SMALL LETTER MU}\N{MICRO SIGN}"),
        CLEAN.replace("axial_um_per_px", "Axial (µm/px)"),
        *(CLEAN.replace("OD", eye) for eye in ("Right eye", "O.D.", "OD (right)", "RightEye")),
    ],
)
def test_manifest_as_people_save_it_reads_as_a_clean_one(read, text):
    assert read(text) == read(CLEAN)


def test_ids_and_codes_stay_text_and_numbers_stay_numbers(read):
    (image,) = read("path,id,subject,site,Visit,age,note,status\na.png,007,01,010,2,61.5,NA,old\n")
    assert image.id == "007"
    assert image.extra == {
        "subject": "01",
        "site": "010",
        "Visit": 2,
        "age": 61.5,
        "note": "NA",
        "manifest_status": "old",
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name\na.png\n", "no column named 'path'"),
        ("path\n", "no files"),
        ("File,Filename\na.png,b.png\n", "'file' and 'filename'. Rename"),
        ("path,eye\na.png,right/left\n", "eye is 'right/left'"),
        ("path,eye\na.png,OD\nb.png,OU\n", "line 3: eye is 'OU'"),
        ("path,axial_um_per_px\na.png,0.0039\n", "line 2.*millimetres"),
        ("path,true_rnfl_global_um\na.png,thin\n", "line 2.*'thin'"),
        ("path,axial_um_per_px\na.png,3,87\n", "line 2: more cells"),
        ("path,eye\n,OD\n", "line 2: the path is empty"),
        ("path,eye,Eye\na.png,OD,OS\n", "'eye' twice"),
        ("path,id\na.png,1\nb.png,1\n", "'1' is listed 2 times"),
        ("path,true_glaucoma\na.png,2\n", "line 2: true_glaucoma is '2'"),
        ("path,true_gcipl_um\na.png,inf\n", "line 2.*'inf'"),
        ("path,visit_date\na.png,01/02/2024\n", "line 2.*day or the month first"),
        ("path,visit_date\na.png,13/02/2024\nb.png,02/13/2024\n", "line 3.*month first, unlike"),
        ("path,visit_date\na.png,24-03-15\n", "year first or last"),
        ("path,visit_date\na.png,45356\n", "not a whole date"),
        ("path,visit_date\na.png,25 March\n", "not a whole date"),
        ("path,visit_date\na.png,2024-02-30\n", "not a whole date"),
        (b"PK\x03\x04 cut short", "cannot be read as an Excel"),
        ('path\n"a.png\nb.png\n', "unexpected end"),
        ("path\nå.png\n".encode("cp1252"), "UTF-8"),
    ],
)
def test_ambiguous_manifest_is_refused_with_its_cause(read, text, cause):
    with pytest.raises(UsageError, match=cause):
        read(text)


def column(inputs, name):
    return [image.extra[name] for image in inputs]


def test_a_path_column_outranks_its_other_names(read):
    (image,) = read("File,Path\na.png,scans/a.png\n")
    assert (image.id, image.extra) == ("scans/a.png", {"File": "a.png"})


def test_a_cell_that_says_path_is_not_taken_for_the_header(read):
    inputs = read("File,cohort.xlsx\nFilename,group\na.png,healthy\nb.png,path\nc.png,url\n")
    assert column(inputs, "group") == ["healthy", "path", "url"]


def test_a_device_is_known_by_its_maker_only_if_the_maker_has_one(read):
    devices = {
        **dict.fromkeys(["Heidelberg", "Heidelberg Engineering", "SPECTRALIS OCT2"], "spectralis"),
        "Zeiss Cirrus 5000": "cirrus",
        **dict.fromkeys(["Heidelberg HRT", "Zeiss", "Topcon"], "other"),
    }
    inputs = read("path,device\n" + "".join(f"{n},{name}\n" for n, name in enumerate(devices)))
    assert {image.extra["device"]: image.stated.device for image in inputs} == devices


def test_a_manifest_may_be_larger_than_an_image(read, monkeypatch):
    expected = read(CLEAN)
    monkeypatch.setattr("rnfl_ray.sources.files.MAX_FILE_BYTES", 10)
    assert read(CLEAN) == expected


def test_labels_may_be_words(read):
    inputs = read("path,true_glaucoma,true_diagnosis\na,Yes,early\nb,FALSE,none\nc,1,NA\nd,,\n")
    assert column(inputs, "true_glaucoma") == [1, 0, 1, None]
    assert column(inputs, "true_diagnosis") == ["early", "none", None, None]


def test_decimal_commas_in_other_columns_are_read_only_where_they_are_certain(read):
    inputs = read("path;iop;cells\na;15,5;1,234\nb;12;2,500\n")
    assert column(inputs, "iop") == [15.5, 12]
    assert column(inputs, "cells") == ["1,234", "2,500"]


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%Y-%m-%d 00:00:00", "%Y-%m-%dT00:00:00Z"),
        *("%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y", "%d %b %Y"),
    ],
)
def test_dates_in_any_spelling_become_iso(read, rng, spelling):
    days = [date(2005, 1, 1) + timedelta(int(n)) for n in rng.integers(7000, size=40)]
    lines = [f'{n}.png,"{day.strftime(spelling)}"\n' for n, day in enumerate(days)]
    inputs = read("path,Visit Date\n" + "".join(lines))
    assert column(inputs, "visit_date") == [day.isoformat() for day in days]


TYPED = {
    "path": ["a.png", "b.png"],
    "id": ["007", "008"],
    "axial_um_per_px": [3.87, None],
    "subject": [12, None],
    "visit_date": [date(2024, 2, 1), None],
    "true_glaucoma": [True, False],
}
TYPED_CSV = ",".join(TYPED) + "\na.png,007,3.87,12,2024-02-01,1\nb.png,008,,,,0\n"


def without_origin(path):
    return [replace(image, manifest=None) for image in list_inputs([path])]


def test_excel_and_parquet_read_as_the_csv_does(tmp_path):
    (tmp_path / "m.csv").write_text(TYPED_CSV)
    table = pd.DataFrame(TYPED, index=[5, 3])
    table.astype({"axial_um_per_px": "float32"}).to_parquet(tmp_path / "m.parquet")
    table.to_excel(tmp_path / "plain.xlsx", index=False)

    book = openpyxl.Workbook()
    book.active.append(["Notes come first"])
    sheet = book.create_sheet("Scans")
    for row in (["Cohort"], [], [None, *TYPED], [], *zip([None] * 2, *TYPED.values(), strict=True)):
        sheet.append(row)
    sheet["C5"], sheet["C5"].number_format = 7, "000"
    book.save(tmp_path / "titled.xlsx")
    for name in ("m.parquet", "plain.xlsx", "titled.xlsx"):
        assert without_origin(tmp_path / name) == without_origin(tmp_path / "m.csv"), name

    book.copy_worksheet(sheet)
    book.save(tmp_path / "two.xlsx")
    with pytest.raises(UsageError, match="several sheets"):
        list_inputs([tmp_path / "two.xlsx"])


def test_a_data_frame_reads_as_the_csv_does(tmp_path, monkeypatch):
    (tmp_path / "m.csv").write_text(TYPED_CSV)
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(TYPED).astype({"axial_um_per_px": "float32"})
    dated = table.assign(visit_date=pd.to_datetime(table.visit_date), path=table.path.map(Path))
    for frame in (table, table.convert_dtypes(), table.set_index("id"), dated):
        assert without_origin(frame) == without_origin(tmp_path / "m.csv")


@pytest.mark.parametrize(
    ("stored", "is_stale", "expected"),
    [
        ("><f>A1</f><v/>", True, UsageError),
        ("><f>A1</f>", False, UsageError),
        ("><f>A1</f><v>0</v>", True, UsageError),
        ("><f>A1</f><v>0</v>", False, 0),
        ("><f>A1</f><v>7</v>", True, 7),
        (' t="str"><f>A1</f><v></v>', False, None),
    ],
)
def test_a_formula_needs_a_stored_value(tmp_path, stored, is_stale, expected):
    book = openpyxl.Workbook()
    book.calculation.fullCalcOnLoad = is_stale
    book.active.append(["path", "visit"])
    book.active.append(["a.png", "=A1"])
    book.save(written := io.BytesIO())
    with zipfile.ZipFile(written) as source, zipfile.ZipFile(tmp_path / "m.xlsx", "w") as copy:
        for name in source.namelist():
            copy.writestr(name, re.sub("><f>A1.*?(?=</c>)", stored, source.read(name).decode()))
    if expected is UsageError:
        with pytest.raises(UsageError, match="line 2: column 2 has a formula with no stored value"):
            list_inputs([tmp_path / "m.xlsx"])
    else:
        assert column(list_inputs([tmp_path / "m.xlsx"]), "visit") == [expected]


@pytest.fixture
def tree(tmp_path):
    for name in ("a/1.png", "a/deep/2 [b].png", "b/1.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    return tmp_path


def ids(*locations):
    return [image.id for image in list_inputs(locations)]


def test_default_id_is_relative_to_the_input(tree):
    assert ids(tree / "a") == ["1.png", "deep/2 [b].png"]
    assert ids(tree / "a/deep/2 [b].png") == ["2 [b].png"]
    assert ids(tree / "*/1.png") == ["a/1.png", "b/1.png"]


def test_brackets_and_colons_in_names_stand_for_themselves(tmp_path, monkeypatch):
    for name in ("[2024] scans/x::y.png", "2 scans/scan1.png", "2 scans/scan3.png"):
        write_bytes(tmp_path / name, b"1")
    monkeypatch.chdir(tmp_path)
    assert ids("[2024] scans/*.png") == ids("[2024] scans/x::y.png") == ["x::y.png"]
    assert ids("2 scans/scan[12].png") == ["scan1.png"]
    assert "[2024] scans/x::y.png" in ids("**/[2024] sc*/*.png")
    monkeypatch.chdir("[2024] scans")
    write_bytes("a::b/m.csv", b"path\n../x::y.png\n")
    for location in ("*.png", "a::b/m.csv", f"file://{Path.cwd()}/x::y.png"):
        assert [image.file.read() for image in list_inputs([location])] == [b"1"]


def test_patterns_match_what_glob_does_in_the_order_of_the_paths(tmp_path, rng):
    for _ in range(60):
        folders = rng.choice(["a", "ab", "a b", "a-"], rng.integers(4))
        write_bytes(tmp_path.joinpath(*folders, rng.choice(["a.png", "b1.png", "a.vol"])), b"")
    for _ in range(60):
        folders = rng.choice(["*", "**", "a?", "[ab]", "a"], rng.integers(3))
        pattern = str(tmp_path.joinpath(*folders, rng.choice(["*.png", "[!b]*.*"])))
        if expected := sorted(set(glob.glob(pattern, recursive=True))):
            assert [image.path for image in list_inputs([pattern])] == expected


def test_a_file_counts_once_and_namesakes_are_told_apart(tree):
    assert ids(tree / "b", tree / "b/1.png") == ["1.png"]
    assert ids(tree / "a/1.png", tree / "b") == [str(tree / "a/1.png"), str(tree / "b/1.png")]


def test_links_are_followed_once_and_broken_ones_are_listed(tree):
    (tree / "b/linked").symlink_to(tree / "a/deep")
    (tree / "b/loop").symlink_to(tree / "b")
    (tree / "b/broken.png").symlink_to(tree / "absent.png")
    assert ids(tree / "b") == ["1.png", "broken.png", "linked/2 [b].png"]


def test_a_mistyped_input_is_refused(tree):
    with pytest.raises(UsageError, match="does not exist"):
        ids(tree / "a", tree / "c")
