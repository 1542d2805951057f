from dataclasses import replace
from datetime import date, timedelta

import openpyxl
import pandas as pd
import pytest

from rnfl_ray import UsageError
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
