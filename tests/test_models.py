import json
import pickle
import shutil
from dataclasses import replace

import pytest

import rnfl_ray
from rnfl_ray.methods.model import SHIPPED, load_model
from tests.models import half_precision_row
from tests.scans import as_vol, row_of


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SHIPPED / "boundary-net", tmp_path / "mine")


def test_shipped_model_is_small_and_has_a_card():
    assert sum(file.stat().st_size for file in (SHIPPED / "boundary-net").iterdir()) < 2e6
    assert "rnfl train" in rnfl_ray.model_card("boundary-net")


def test_a_folder_scores_as_the_model_it_holds(folder, healthy):
    row = rnfl_ray.Scorer(folder).score(as_vol(healthy)).row
    assert row["rnfl_global_um"] == row_of(as_vol(healthy))["rnfl_global_um"]
    assert row["model"].startswith("mine-")


def rewrite(folder, **fields):
    description = folder / "model.json"
    description.write_text(json.dumps(json.loads(description.read_text()) | fields))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda f: (f / "weights.safetensors").unlink(), "weights.safetensors is missing"),
        (lambda f: (f / "weights.safetensors").write_bytes(b"short"), "checksum"),
        (lambda f: (f / "model.json").write_text("{"), "not a model's description"),
        (lambda f: (f / "model.json").write_text("[]"), "not a model's description"),
        (lambda f: rewrite(f, format_version=2), "newer"),
        (lambda f: rewrite(f, method="os.system"), "no method 'os.system'"),
        (lambda f: rewrite(f, method="unet-edt", settings={}), "do not fit"),
        (shutil.rmtree, "There is no model"),
    ],
)
def test_a_damaged_model_is_refused_with_its_cause(folder, damage, cause):
    damage(folder)
    with pytest.raises(rnfl_ray.UsageError, match=cause):
        rnfl_ray.Scorer(folder)


@pytest.mark.usefixtures("shared_ray")
def test_weights_that_do_not_fit_stop_a_batch_with_the_same_message(folder, cohort, tmp_path):
    rewrite(folder, method="unet-edt", settings={})
    with pytest.raises(rnfl_ray.UsageError, match=r"^The weights of mine-\w+ do not fit"):
        rnfl_ray.score(cohort, tmp_path / "out", models=folder)


def test_a_pickle_in_place_of_weights_is_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    replace(load_model("boundary-net"), weights=pickle.dumps(Trap())).save(tmp_path / "model")
    with pytest.raises(rnfl_ray.UsageError, match="do not fit"):
        rnfl_ray.Scorer(tmp_path / "model")
    assert not (tmp_path / "sprung").exists()


def test_half_precision_as_on_a_gpu_keeps_the_thickness(healthy):
    model, vol = load_model("boundary-net"), as_vol(healthy)
    half = half_precision_row(model, vol)["rnfl_global_um"]
    assert half == pytest.approx(row_of(vol)["rnfl_global_um"], abs=0.1)
