"""What the tests of whole runs share."""

from types import SimpleNamespace

import pytest

from tests.scans import as_vol, simulated_scan


def in_this_process(steps):
    return SimpleNamespace(prepare=steps.prepare, close=lambda: None)


@pytest.fixture
def without_ray(monkeypatch):
    """A handful of files is scored in this process, even after another test has started Ray.

    They are decoded in it too: a decoder's own process takes most of such a run's time.
    """
    monkeypatch.setattr("rnfl_ray.engine.scoring.workers.IsolatedSteps", in_this_process)
    monkeypatch.setattr("rnfl_ray.engine.scoring.files._caller_has_ray", lambda: False)


def folder_of(path, **seeds):
    path.mkdir()
    for name, seed in seeds.items():
        (path / f"{name}.vol").write_bytes(as_vol(simulated_scan(seed)))
    return path
