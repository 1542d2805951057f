"""Photos through the shipped finder and `disc-net`."""

import math

import cv2
import numpy as np
import pandas as pd
import pytest
import skimage.data
import torch
from PIL import Image

import rnfl_ray
from recipes import disc_finder
from recipes.disc_lookalikes import with_atrophy, with_swelling
from rnfl_ray.methods.model import SHIPPED, load_model
from rnfl_ray.methods.networks.finder_networks import CLOSE_UP, SEARCH, FinderNetwork
from rnfl_ray.methods.runtimes.onnx_runtime import GraphSession
from tests.models import half_precision_row
from tests.photos import DISC, disc_crop, left_eye
from tests.scans import as_vol, encode


def row_of(image, **options):
    return rnfl_ray.score_image(image, **options).row


def resized(pixels, zoom):
    return cv2.resize(pixels, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)


def disc_error(row, zoom=1):
    """In disc diameters."""
    disc = DISC.scaled(zoom)
    return math.dist((row["disc_x"], row["disc_y"]), (disc.x, disc.y)) / disc.diameter


@pytest.fixture(scope="module")
def plain():
    return row_of(left_eye())


def test_a_healthy_photo_gets_estimates_and_no_oct_columns(plain):
    assert (plain["status"], plain["modality"], plain["model"]) == ("ok", "fundus", "disc-net")
    assert (plain["eye"], plain["eye_source"]) == ("OS", "anatomy")
    assert disc_error(plain) < 0.15
    assert plain["rnfl_global_low_um"] < plain["rnfl_global_um"] < plain["rnfl_global_high_um"]
    assert (plain["glaucoma_flag"], plain["rnfl_global_class"]) == (0, None)
    for column in ("rnfl_nasal_um", "rnfl_clock12_um", "gcipl_um", "axial_um_per_px"):
        assert plain[column] is None


def test_a_device_option_gives_a_photo_neither_a_scale_nor_the_devices_norms(plain):
    assert row_of(left_eye(), device="spectralis") == plain


def test_a_mirror_image_is_the_other_eye_with_the_same_estimates(plain):
    mirrored = row_of(left_eye()[:, ::-1])
    assert mirrored["eye"] == "OD"
    for column in ("rnfl_global_um", "rnfl_superior_um", "rnfl_temporal_um"):
        assert mirrored[column] == pytest.approx(plain[column], abs=2)


@pytest.mark.parametrize("zoom", [0.3, 0.5, 4.2])
def test_size_changes_neither_status_nor_estimate(plain, zoom):
    row = row_of(encode(resized(left_eye(), zoom), "JPEG", quality=92))
    assert (row["status"], row["image_rows"]) == ("ok", pytest.approx(1411 * zoom, abs=8))
    assert disc_error(row, zoom) < 0.15
    assert row["rnfl_global_um"] == pytest.approx(plain["rnfl_global_um"], abs=5)


def test_exif_rotation_is_undone(plain):
    exif = Image.Exif()
    exif[0x0112] = 6
    row = row_of(encode(np.rot90(left_eye()), "JPEG", exif=exif, quality=92))
    assert (row["eye"], row["status"]) == ("OS", "ok")
    assert disc_error(row) < 0.15


@pytest.mark.parametrize(
    "view",
    [
        disc_crop,
        lambda: left_eye()[..., 1],
        lambda: left_eye() * np.uint8([0, 1, 0]),
        lambda: np.pad(left_eye(), ((100, 0), (700, 500), (0, 0))),
        lambda: np.where(left_eye().max(axis=2, keepdims=True) < 20, 255, left_eye()),
    ],
    ids=["crop", "red-free", "red-free in green", "wide black margin", "white surround"],
)
def test_other_views_of_the_eye_agree(plain, view):
    row = row_of(view())
    assert (row["model"], row["eye"]) == ("disc-net", "OS")
    assert row["rnfl_global_um"] == pytest.approx(plain["rnfl_global_um"], abs=8)


@pytest.mark.parametrize("zoom", [0.35, 1])
@pytest.mark.parametrize(
    ("spoil", "reasons"),
    [
        (lambda photo: cv2.GaussianBlur(photo, (0, 0), 12), {"blurred", "washed_out", "no_disc"}),
        (lambda photo: photo // 5, {"too_dark"}),
        (lambda photo: photo // 3 + 165, {"washed_out"}),
        (lambda photo: cv2.convertScaleAbs(photo, alpha=2.5), {"washed_out", "no_disc"}),
        (lambda photo: photo[:, 500:], {"no_disc"}),
    ],
)
def test_spoiled_photos_are_never_ok(spoil, reasons, zoom):
    assert row_of(resized(spoil(left_eye()), zoom))["reason"] in reasons


def test_a_disc_under_the_limit_is_rejected():
    row = row_of(resized(left_eye(), 0.16))
    assert (row["status"], row["reason"], row["rnfl_global_um"]) == ("rejected", "too_small", None)


@pytest.mark.parametrize(
    "name", ["astronaut", "coffee", "chelsea", "camera", "moon", "rocket", "cell"]
)
def test_pictures_of_anything_else_are_not_ok(name):
    assert row_of(getattr(skimage.data, name)(), modality="fundus")["status"] != "ok"


def test_simulated_swelling_is_seldom_ok_and_atrophy_does_not_move_the_disc(rng):
    small, disc = resized(left_eye(), 0.4), DISC.scaled(0.4)
    passed = [row_of(with_swelling(small, disc, rng))["status"] == "ok" for _ in range(20)]
    assert sum(passed) <= 3
    rows = [row_of(with_atrophy(small, disc, rng)) for _ in range(10)]
    errors = [disc_error(row, 0.4) for row in rows if row["status"] != "rejected"]
    assert len(errors) >= 9
    assert max(errors) < 0.3


def test_a_stated_eye_against_the_anatomy_is_sent_to_review():
    row = row_of(left_eye(), eye="OD")
    assert (row["eye"], row["reason"]) == ("OD", "conflicting_sources")


def test_an_unknown_eye_has_nothing_temporal_or_nasal(monkeypatch):
    monkeypatch.setattr("rnfl_ray.steps.photos.LIKELY_SIDE", 1)
    row = row_of(left_eye())
    assert row["eye"] is row["rnfl_temporal_um"] is None
    assert row["rnfl_superior_um"] > 0


def test_a_mixed_folder_gets_one_row_a_file_from_the_right_model(tmp_path, healthy, plain):
    (tmp_path / "photo.png").write_bytes(encode(left_eye()))
    (tmp_path / "scan.vol").write_bytes(as_vol(healthy))
    (tmp_path / "empty.jpg").touch()
    rows = rnfl_ray.score(tmp_path, tmp_path / "out").results.set_index("id")
    expected = {"photo.png": "disc-net", "scan.vol": "boundary-net", "empty.jpg": "none"}
    assert (len(rows), rows.model.fillna("none").to_dict()) == (3, expected)
    assert rows.rnfl_global_um["photo.png"] == pytest.approx(plain["rnfl_global_um"], abs=0.05)
    assert rnfl_ray.Scorer("boundary-net").score(left_eye()).row["reason"] == "no_model"


def test_half_precision_as_on_a_gpu_keeps_the_estimate(plain):
    model = load_model("disc-net")
    half = half_precision_row(model, left_eye())["rnfl_global_um"]
    assert half == pytest.approx(plain["rnfl_global_um"], abs=0.3)


@pytest.mark.parametrize("layers", [SEARCH, CLOSE_UP])
def test_the_recipes_graphs_run_the_finders_networks_as_torch_does(layers, rng):
    network, views = FinderNetwork(layers), rng.standard_normal((3, 64, 64, 3), np.float32)
    network(torch.from_numpy(views))  # Gives the normalisations something to fold in.
    ours = GraphSession(disc_finder.export(network), threads=1)(views)["cells"]
    assert np.allclose(ours, network(torch.from_numpy(views)).detach(), atol=1e-5)


def test_the_photo_weights_are_small():
    assert sum(file.stat().st_size for file in SHIPPED.glob("disc-*/*")) < 30e6


def test_real_photos_from_an_unseen_camera(real_data):
    manifest = pd.read_csv(real_data / "drishti/manifest.csv")
    rows = pd.DataFrame(row_of(real_data / "drishti" / path) for path in manifest.path)
    distance = np.hypot(rows.disc_x - manifest.true_disc_x, rows.disc_y - manifest.true_disc_y)
    assert (distance < 0.05 * rows.image_rows).mean() >= 0.98
    assert (rows.status == "ok").mean() >= 0.9
    assert 90 < rows.rnfl_global_um[manifest.true_glaucoma == 0].mean() < 110
