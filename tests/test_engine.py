"""What the engine promises of networks, weights, result keys and Ray."""

import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import rnfl_ray
from rnfl_ray.core.errors import Finding, Reason
from rnfl_ray.core.geometry import Stated
from rnfl_ray.engine.models import resolve_models
from rnfl_ray.engine.scoring.workers import Origin, measure_and_write
from rnfl_ray.methods import disc_finder
from rnfl_ray.methods.model import SHIPPED
from rnfl_ray.methods.runtimes.runtime import Runtime
from rnfl_ray.results.tasks import Task
from rnfl_ray.sources.stored import StoredFile
from rnfl_ray.steps.chain import Steps
from rnfl_ray.steps.opening import unopened
from tests.pages import draw_page
from tests.photos import left_eye
from tests.runs import folder_of, without_ray  # noqa: F401
from tests.scans import as_vol, encode, simulated_scan

PACKAGE = Path(rnfl_ray.__file__).parent


@pytest.mark.usefixtures("without_ray")
def test_an_exception_in_a_network_costs_one_row_and_is_tried_again(tmp_path, monkeypatch):
    scans, out = folder_of(tmp_path / "scans", a=1, b=2, c=3), tmp_path / "out"
    (prepared,) = Steps(resolve_models(())).prepare(as_vol(simulated_scan(2)), Stated(), Stated())
    run = Runtime.__call__

    def brittle(self, images):
        if any(np.array_equal(image, prepared.inputs["boundary-net"]) for image in images):
            raise RuntimeError("a fault in the network")
        return run(self, images)

    with monkeypatch.context() as patch:
        patch.setattr(Runtime, "__call__", brittle)
        results = rnfl_ray.score(scans, out).results
    assert list(results.reason.fillna("ok")) == ["ok", "internal_error", "ok"]
    assert "a fault in the network" in results.message[1]
    again = rnfl_ray.score(scans, out)
    assert (again.scored, set(again.results.status)) == (1, {"ok"})


@pytest.mark.usefixtures("without_ray")
def test_a_new_disc_finder_rescores_photos_alone_and_a_new_release_nothing(tmp_path, monkeypatch):
    images, out = folder_of(tmp_path / "images", a=1, b=2), tmp_path / "out"
    (images / "c.jpg").write_bytes(encode(left_eye(), "JPEG"))
    (images / "notes.txt").write_text("no image")
    assert rnfl_ray.score(images, out).scored == 4
    monkeypatch.setattr(rnfl_ray, "__version__", "9.9.9")
    assert rnfl_ray.score(images, out).scored == 0
    monkeypatch.setattr(disc_finder, "digest", lambda: "another finder")
    again = rnfl_ray.score(images, out)
    assert (again.scored, again.reused, len(again.results)) == (1, 3, 4)


def test_the_steps_that_go_to_decoders_and_writers_carry_no_weights(tmp_path):
    steps = Steps(resolve_models(shutil.copytree(SHIPPED / "disc-net", tmp_path / "mine")))
    light = steps.without_weights()
    assert len(pickle.dumps(light)) < 10_000 < len(pickle.dumps(steps)) / 100
    assert light.digest(*light.names) == steps.digest(*steps.names)


def test_a_file_is_never_written_without_all_its_images():
    class Writer(list):
        write = list.extend

    steps, writer = Steps(resolve_models("boundary-net")), Writer()
    record = unopened(Stated(), Stated())
    halved, whole = (Task(n, StoredFile(f"{n}.pdf"), Stated(), ("boundary-net",)) for n in (0, 1))
    failed = {"boundary-net": Finding(Reason.NO_DISC, "")}
    images = [(Origin(task, 2), record, failed) for task in (halved, whole, whole)]
    assert measure_and_write(images, steps, writer) == [1]
    assert [(task, len(results)) for task, results in writer] == [(whole, 2)]


def test_any_mix_of_images_gives_the_same_rows_on_ray_and_in_process(
    healthy, rng, tmp_path, shared_ray
):
    """Ray joins blocks whose tensor columns are full, empty, or partly either."""
    folder = folder_of(tmp_path / "mixed", **{f"a{seed}": seed for seed in range(9)})
    for number in range(18):
        photo = encode(left_eye(), "JPEG", quality=70 + number)
        (folder / f"b{number:02}.jpg").write_bytes(photo if number < 9 else b"%d" % number)
    (folder / "a5.png").write_bytes(encode(draw_page(rng, [healthy.pixels] * 2, zoom=1)))

    results = rnfl_ray.score(folder, tmp_path / "out", device="spectralis").results
    scorer = rnfl_ray.Scorer()
    alone = [
        r.row for f in sorted(folder.iterdir()) for r in scorer.score_all(f, device="spectralis")
    ]
    assert list(results.id) == [row["id"] for row in alone]
    expected = np.array([row["rnfl_global_um"] for row in alone], float)
    assert np.isfinite(expected).sum() == 20
    assert results.rnfl_global_um.to_numpy() == pytest.approx(expected, abs=0.01, nan_ok=True)


@pytest.mark.usefixtures("without_ray")
def test_gpus_that_this_machine_lacks_are_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    scans = folder_of(tmp_path / "scans", a=1)
    with pytest.raises(rnfl_ray.UsageError, match="no GPU"):
        rnfl_ray.score(scans, tmp_path / "out", gpus=1)
    assert rnfl_ray.score(scans, tmp_path / "out", gpus=0).scored == 1


def test_only_the_privacy_module_uses_rays_private_names():
    private = re.compile(r"\bray(\.\w+)*\._|from ray\S* import .*\b_|unittest")
    users = [file.name for file in PACKAGE.rglob("*.py") if private.search(file.read_text())]
    assert users == ["privacy.py"]
