import numpy as np
import pandas as pd
import pytest

import rnfl_ray
from rnfl_ray.methods.lookup import make_method
from rnfl_ray.oct.simulator.anatomy import Group, Layer, grow_retina
from rnfl_ray.oct.window import cut_window
from tests.scans import SCALE, row_of, simulated_scan, true_global


def test_a_seed_gives_the_same_files(cohort, tmp_path):
    rnfl_ray.simulate(tmp_path, 3, seed=11)
    for scan in (tmp_path / "scans").iterdir():
        assert scan.read_bytes() == (cohort.parent / "scans" / scan.name).read_bytes()


def test_subjects_have_two_eyes_scanned_twice(cohort):
    manifest = pd.read_csv(cohort)
    eyes = manifest.groupby(["subject", "eye"]).true_rnfl_global_um
    assert set(eyes.size()) == {2}
    assert eyes.std().max() < 0.01
    assert eyes.first().nunique() == 12
    assert set(manifest.group) == set(Group)
    assert set(manifest.drawn_lines) == {"absent", "right", "wrong"}


def test_labels_are_the_boundary_files_thickness(cohort):
    for row in pd.read_csv(cohort).itertuples():
        lines = pd.read_csv(cohort.parent / row.true_boundaries)
        thickness = (lines.rnfl_row - lines.ilm_row).mean() * SCALE
        assert row.true_rnfl_global_um == pytest.approx(thickness, abs=0.02)


def test_a_real_manifest_is_never_overwritten(tmp_path):
    (tmp_path / "manifest.csv").write_text("path\nmine.png\n")
    with pytest.raises(rnfl_ray.UsageError, match="not simulated"):
        rnfl_ray.simulate(tmp_path, 1)


def test_groups_span_atrophy_to_oedema(rng):
    means = {
        group: [grow_retina(rng, group).thickness_um[Layer.RNFL].mean() for _ in range(60)]
        for group in Group
    }
    assert np.mean(means[Group.HEALTHY]) == pytest.approx(100, abs=6)
    assert np.mean(means[Group.ATROPHY]) < np.mean(means[Group.GLAUCOMA]) < 80
    assert 320 < max(means[Group.OEDEMA]) < 355


@pytest.mark.parametrize("scale", [2.6, SCALE, 6])
def test_window_rows_lead_back_to_source_rows(healthy, scale):
    _, window = cut_window(healthy.pixels, scale)
    line = 200 + 30 * np.sin(np.linspace(0, 2 * np.pi, 768))
    (back,) = window.to_source(window.from_source(line)[None])
    assert back[3:-3] == pytest.approx(line[3:-3], abs=0.05)


@pytest.mark.parametrize("group", Group)
def test_shipped_model_is_within_2_um_on_unseen_scans(group):
    scans = [simulated_scan(seed, group) for seed in range(100, 125)]
    errors = [row_of(scan.pixels)["rnfl_global_um"] - true_global(scan) for scan in scans]
    assert np.abs(errors).mean() <= 2


def test_a_simulated_scan_that_scoring_refuses_is_drawn_again(monkeypatch, rng):
    monkeypatch.setattr("rnfl_ray.oct.lines._MOST_COLOURED_SHARE", 0)
    method = make_method("boundary-net", {})
    assert {method.simulated_example(rng)["image"].shape for _ in range(15)} == {(256, 256)}
