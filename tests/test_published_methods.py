import cv2
import numpy as np
import pytest
import torch
from skimage.transform import iradon, radon

from rnfl_ray.core.scan import Boundaries, Geometry, Scan
from rnfl_ray.methods.lookup import make_method
from rnfl_ray.methods.model import Model
from rnfl_ray.methods.networks.weights import pack_weights
from rnfl_ray.oct import shadows
from rnfl_ray.oct.masks import distance_thickness, layer_shares, trace_layer
from rnfl_ray.oct.simulator.anatomy import Group, grow_retina
from tests.scans import SCALE, simulated_scan, true_global


def small(scan):
    return cv2.resize(scan.pixels, (128, 128), interpolation=cv2.INTER_AREA)


@pytest.mark.parametrize("seed", range(10))
def test_vessel_mask_mirrors_with_the_scan(seed):
    image = small(simulated_scan(seed))
    assert np.array_equal(shadows.shadow_mask(image[:, ::-1]), shadows.shadow_mask(image)[:, ::-1])


def test_shadows_of_large_vessels_are_found():
    found = []
    for seed in range(20):
        retina = grow_retina(np.random.default_rng(seed), Group.HEALTHY)
        shaded = shadows.shadow_mask(small(simulated_scan(seed, grow=lambda _, r=retina: r)))[-1]
        found += [
            shaded[int(v.column + 0.5) // 6 % 128] for v in retina.vessels if v.radius_um > 28
        ]
    assert np.mean(found) >= 0.9


def test_vertical_lines_match_scikit_images_transform_pair(healthy):
    image = (1 - small(healthy) / 255) ** 2.2
    steps = np.arange(shadows.ANGLES)
    angles = steps * 180 / shadows.ANGLES
    projections = radon(np.pad(image, [(0, 0), (64, 64)], "symmetric"), angles, circle=False)
    projections[:, 0] **= 2
    projections *= np.exp(-0.02 * np.minimum(steps, shadows.ANGLES - steps))
    picture = iradon(projections, angles, 256, filter_name="cosine", circle=False)
    expected, ours = picture[64:192, 64:192].sum(axis=0), shadows.vertical_lines(image)
    assert np.corrcoef(np.diff(ours), np.diff(expected))[0, 1] > 0.99
    assert np.diff(ours).std() == pytest.approx(np.diff(expected).std(), rel=0.1)


def test_ilm_is_estimated_from_the_image(healthy):
    truth = healthy.boundaries.ilm_row[3::6] * 128 / 496
    assert np.abs(shadows.estimate_ilm(small(healthy)) - truth).mean() < 1.5


@pytest.mark.parametrize(("slope", "aspect"), [(0, 3.7), (0.5, 1), (1, 3.7)])
def test_distance_transform_measures_across_a_slanted_layer(slope, aspect):
    top = 10.3 + slope * np.arange(300)
    across = distance_thickness(Boundaries(top, top + 41), aspect)[60:-60].mean()
    assert across == pytest.approx(41 * np.cos(np.arctan(slope / aspect)), rel=0.03)


def test_islands_are_dropped_and_gaps_bridged():
    layer = layer_shares(Boundaries(np.full(100, 20.2), np.full(100, 29.9)), 64)[1]
    layer[40:60, 10:30] = 1
    layer[:, 60:70] = 0
    found = trace_layer(layer, (64, 100))
    assert found.boundaries.ilm_row == pytest.approx(20.2, abs=0.1)
    assert found.thickness_px == pytest.approx(9.7, abs=0.1)
    assert [finding.reason for finding in found.findings] == ["uncertain_boundary"]


@pytest.mark.parametrize(("name", "tolerance_um"), [("rnfl-net", 0.5), ("unet-edt", 2.5)])
def test_a_perfect_prediction_gives_the_true_thickness(healthy, name, tolerance_um):
    method = make_method(name, {})
    _, frame = method.prepare(Scan(healthy.pixels, Geometry(SCALE)))
    mask = method.targets(healthy.boundaries, frame)["mask"]
    found = method.measure({"rnfl": mask[1] if mask.ndim == 3 else mask}, frame)
    assert found.thickness_px.mean() * SCALE == pytest.approx(
        true_global(healthy), abs=tolerance_um
    )
    assert np.abs(found.boundaries.ilm_row - healthy.boundaries.ilm_row).mean() < 0.6


def test_a_network_that_sees_rnfl_everywhere_still_refuses_an_upside_down_scan(healthy, tmp_path):
    from rnfl_ray import Scorer

    method = make_method("unet-edt", {})
    weights = method.network().state_dict() | {"classify.bias": torch.tensor([9.0])}
    Model("eager", method, pack_weights([weights])).save(tmp_path)
    assert (
        Scorer(tmp_path).score(healthy.pixels[::-1], device="spectralis").row["reason"]
        == "no_retina"
    )
    assert (
        Scorer(tmp_path).score(healthy.pixels, device="spectralis").row["reason"]
        == "models_disagree"
    )
