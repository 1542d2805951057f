import cv2
import numpy as np
import pytest

import rnfl_ray
from rnfl_ray.core.geometry import Stated, settle_geometry
from rnfl_ray.core.scan import Geometry
from rnfl_ray.core.sectors import SECTORS
from rnfl_ray.sources.inputs import list_inputs
from tests.scans import SCALE, as_vol, row_of, true_global


def test_no_scale_gives_boundaries_and_no_micrometres(healthy):
    result = rnfl_ray.score_image(healthy.pixels)
    assert (result.row["status"], result.row["reason"]) == ("review", "no_scale")
    assert "--axial-um-per-px" in result.row["message"]
    assert all(value is None for name, value in result.row.items() if name.endswith("_um"))
    assert result.profile["thickness_um"] is None
    assert np.abs(result.profile["rnfl_row"] - healthy.boundaries.rnfl_row).mean() < 1


def test_no_order_gives_the_global_value_only(healthy):
    row = row_of(healthy.pixels, axial_um_per_px=SCALE)
    assert row["status"] == "ok"
    assert row["rnfl_global_um"] == pytest.approx(true_global(healthy), abs=2)
    assert all(row[name] is None for name in SECTORS)


def test_sectors_do_not_depend_on_the_eye(healthy):
    right, left = (row_of(as_vol(healthy, eye)) for eye in (b"OD", b"OS"))
    assert [right[name] for name in SECTORS] == [left[name] for name in SECTORS]


def test_mirrored_scan_with_its_order_gives_the_same_sectors(healthy):
    plain = row_of(healthy.pixels)
    mirrored = row_of(healthy.pixels[:, ::-1], device="spectralis", scan_order="TINST")
    assert [mirrored[n] for n in SECTORS] == pytest.approx([plain[n] for n in SECTORS], abs=3)


@pytest.mark.parametrize("zoom", [0.5, 0.6, 1.37, 4])
def test_resized_spectralis_scan_keeps_its_thickness(healthy, zoom):
    style = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    row = row_of(cv2.resize(healthy.pixels, None, fx=zoom, fy=zoom, interpolation=style))
    assert (row["status"], row["scale_source"]) == ("ok", "device")
    assert row["rnfl_global_um"] == pytest.approx(true_global(healthy), abs=2)


def test_another_devices_scan_never_gets_the_spectralis_scale(tmp_path):
    (tmp_path / "m.csv").write_text("path,device\na.png,Cirrus\nb.png,Heidelberg SPECTRALIS\n")
    scales = [
        settle_geometry(Geometry(), (496, 768), image.stated, Stated.parse(device="spectralis"))[0]
        for image in list_inputs([tmp_path / "m.csv"])
    ]
    assert [geometry.axial_um_per_px for geometry in scales] == [None, SCALE]


@pytest.mark.parametrize("part", [np.s_[:470], np.s_[:, :755]])
def test_cropped_spectralis_scan_has_no_scale(healthy, part):
    row = row_of(healthy.pixels[part])
    assert (row["reason"], row["rnfl_global_um"]) == ("no_scale", None)


@pytest.mark.parametrize(
    "option", [{"eye": "left"}, {"axial_um_per_px": 3.5}, {"scan_order": "nstin"}]
)
def test_header_wins_a_conflict_and_the_row_is_reviewed(healthy, option):
    row = row_of(as_vol(healthy), **option)
    assert (row["status"], row["reason"]) == ("review", "conflicting_sources")
    assert (row["eye"], row["scale_source"], row["scan_order"]) == ("OD", "header", "tsnit")


@pytest.mark.parametrize("scale", [SCALE / 2, SCALE * 2])
def test_a_scale_that_the_anatomy_contradicts_is_not_ok(healthy, scale):
    assert row_of(healthy.pixels, axial_um_per_px=scale)["status"] != "ok"


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ({"axial_um_per_px": 0.00387}, "millimetres"),
        ({"axial_um_per_px": float("nan")}, "outside"),
        ({"eye": "both"}, "OD, OS"),
        ({"device": "stratus"}, "spectralis"),
    ],
)
def test_impossible_options_are_refused(healthy, option, cause):
    with pytest.raises(rnfl_ray.UsageError, match=cause):
        row_of(healthy.pixels, **option)
