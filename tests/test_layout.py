import time
from dataclasses import replace

import pytest

from rnfl_ray import UsageError
from rnfl_ray.core.geometry import Stated
from rnfl_ray.sources.inputs import list_inputs
from rnfl_ray.sources.layout import Layout
from tests.test_archives import pack

USUAL = "{subject}/{visit_date}/{eye}*"


def read(layout, *paths):
    """Each path's columns, or None if it is doubted."""
    rows = []
    for row in Layout(layout).columns_of(paths):
        if row.doubt:
            assert (row.doubt.reason, row.doubt.reason.status) == ("layout_mismatch", "review")
            assert (row.stated, set(row.extra.values()) - {None}) == (Stated(), set())
        rows.append(
            None if row.doubt else row.extra | ({"eye": row.stated.eye} if row.stated.eye else {})
        )
    return rows


@pytest.mark.parametrize(
    ("eye", "names"),
    [
        ("OD", ["OD_scan1.png", "Right eye 2.jpg", "od1.png", "R.vol", "RE-2.png", "RightEye.png"]),
        ("OS", ["OS.vol", "left.png", "l_3.png", "OS (2).png", "OS"]),
        (None, ["report.png", "Oscar.png", "re-export.png", "L2.png", "OD_OS.png", "rétine.png"]),
        (None, ["leftover.png", "Le Blanc.png", "scan_OD.png", "OU.png", "R vs left.png"]),
    ],
)
def test_an_eye_is_a_whole_word_that_nothing_contradicts(eye, names):
    assert read("{eye}*", *names) == [eye and {"eye": eye}] * len(names)


@pytest.mark.parametrize(
    ("layout", "path", "columns"),
    [
        ("{subject}_{eye}", "P_01_OS.png", {"subject": "P_01", "eye": "OS"}),
        ("{subject}_{eye}*", "A_L_OD.png", None),
        ("{subject}_*.png", "P1_scan_2.PNG", {"subject": "P1"}),
        ("{subject}", "1.2.840.113", {"subject": "1.2.840.113"}),
        ("*{visit_date}*", "scan 20240325 b.png", {"visit_date": "2024-03-25"}),
        ("*_{visit_date}_*", "P_7_2024_03_25_x.png", {"visit_date": "2024-03-25"}),
        ("*{visit_date}*", "2024-03-25 of 1950-01-01.png", None),
        ("site?/**/v[0-9]{eye}*", "siteA/a/b/v1OD.png", {"eye": "OD"}),
        ("[2024] {site}/**", "[2024] Oslo/a/b.png", {"site": "Oslo"}),
        ("{subject}/**", "a.png", None),
        ("{subject}/{subject}_*", "P1/P2_a.png", None),
        ("{Visit}/{age}y*", "2/61.5y.png", {"Visit": 2, "age": 61.5}),
        ("{age}/*", "430/a.png", None),
        ("{subject}\\{eye}\\*", "007/Left eye/a.png", {"subject": "007", "eye": "OS"}),
        ("{subject}/{eye}*", "P1.tar.gz!/OD.png", {"subject": "P1", "eye": "OD"}),
        ("{subject}/{eye}*", "all.zip!/P1/OD.png", {"subject": "P1", "eye": "OD"}),
        (USUAL, "P1/OD.png", None),
        (USUAL, "site/P1/2024-03-25/OD.png", None),
        (USUAL, "P1/baseline/OD.png", None),
    ],
)
def test_a_path_gives_its_columns_or_none(layout, path, columns):
    assert read(layout, path) == [columns]


def test_dates_are_read_as_a_column():
    def dates(*folders):
        return [
            row and row["visit_date"]
            for row in read("{visit_date}/*", *(f"{f}/a" for f in folders))
        ]

    assert dates("01-02-2024", "2024-05-06") == [None, "2024-05-06"]
    assert dates("01-02-2024", "25-02-2024") == ["2024-02-01", "2024-02-25"]
    assert dates("01-02-2024", "02-25-2024") == ["2024-01-02", "2024-02-25"]
    assert dates("01-02-2024", "02-25-2024", "25-02-2024")[0] is None


@pytest.mark.parametrize(
    "layout",
    [
        "",
        "*/*.png",
        "{subject",
        "subject}/{eye}",
        "{}/a",
        "{a}{b}",
        "{subject}*",
        "{path}",
        "/{a}",
        "{a}/",
        "{a:3}",
        "**/{a}/**",
        "{{a}}",
    ],
)
def test_a_malformed_layout_is_refused(layout, tmp_path):
    with pytest.raises(UsageError, match="The layout"):
        list_inputs([tmp_path], layout=layout)


def test_no_name_makes_matching_explode():
    started = time.process_time()
    assert read("*a" * 12 + "{x}a{y}b", "a" * 255) == [None]
    assert time.process_time() - started < 2


def test_folders_patterns_and_archives_read_as_the_manifest_does(tmp_path):
    names = ["007/25.03.2024/OD_1.png", "012/01.04.2024/left.png"]
    for name in names:
        (tmp_path / "in" / name).parent.mkdir(parents=True)
        (tmp_path / "in" / name).touch()
    rows = [f"{names[0]},007,25.03.2024,OD", f"{names[1]},012,01.04.2024,left"]
    (tmp_path / "m.csv").write_text("\n".join(["path,subject,visit_date,eye", *rows]))
    expected = [
        (image.id, replace(image.stated, from_path=("eye",)), image.extra, None)
        for image in list_inputs([tmp_path / "m.csv"])
    ]
    archive = pack(tmp_path / "a.zip", [(name, b"") for name in names])
    for location in (tmp_path / "in", tmp_path / "in/*/*/*.png", archive):
        inputs = list_inputs([location], layout=USUAL)
        assert [(i.id, i.stated, i.extra, i.doubt) for i in inputs] == expected
        assert [image.file for image in inputs] == [i.file for i in list_inputs([location])]
    named = list_inputs([tmp_path / "in"], layout="{id}/*/*")
    assert [(image.id, image.has_own_id) for image in named] == [("007", True), ("012", True)]
