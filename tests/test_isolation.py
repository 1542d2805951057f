import os
import signal
import time
from contextlib import closing

import psutil
import pytest

import rnfl_ray
from rnfl_ray.core.geometry import Stated
from rnfl_ray.engine.decoding import Decoder, Request
from rnfl_ray.engine.isolation import Allowance, Isolated
from rnfl_ray.sources.inputs import list_inputs
from rnfl_ray.steps.chain import Steps
from rnfl_ray.steps.examples import Wanted
from tests.runs import folder_of, without_ray  # noqa: F401


class FragileSteps:
    """What a native decoder can do with a bad file."""

    def without_weights(self):
        return self

    def prepare(self, data, *stated):
        hoard = []
        while data in (b"hang", b"grow"):
            hoard += [b"x" * 2**24] if data == b"grow" else []
            time.sleep(0.001)
        return [os.getpid()]


class CrashingSteps(Steps):
    def prepare(self, data, *stated):
        if data == b"crash":
            os.kill(os.getpid(), signal.SIGSEGV)
        return super().prepare(data, *stated)


@pytest.mark.usefixtures("without_ray")
def test_a_file_that_crashes_its_decoder_costs_only_its_own_row(tmp_path, monkeypatch):
    scans = folder_of(tmp_path / "scans", a=1, c=2)
    (scans / "b.png").write_bytes(b"crash")
    monkeypatch.setattr("rnfl_ray.engine.scoring.score.Steps", CrashingSteps)
    monkeypatch.setattr("rnfl_ray.engine.decoding.Isolated", Isolated)
    results = rnfl_ray.score(scans, tmp_path / "out").results
    assert list(results.reason.fillna("ok")) == ["ok", "decoder_crashed", "ok"]


class CrashingExample:
    def __call__(self, item):
        if item.number == 1:
            os.kill(os.getpid(), signal.SIGSEGV)


@pytest.mark.usefixtures("shared_ray")
def test_training_names_a_file_that_crashes_its_decoder(cohort):
    from rnfl_ray.engine.training.example_stream import make_examples

    images = list_inputs([cohort])[:3]
    blocks = make_examples(list(map(Wanted, range(3), images)), CrashingExample())
    made = [outcome for block in blocks for outcome in block]
    assert made.count(None) == 2
    assert made[1].startswith(f"{images[1].id}: The file crashed its decoder")


def test_time_and_memory_are_capped_and_the_next_file_gets_a_new_child():
    before = set(psutil.Process().children())
    allowance = Allowance(seconds=2, memory_bytes=500 * 2**20)
    with closing(Decoder(FragileSteps(), allowance)) as decoder:

        def prepare(data):
            return decoder.prepare(Request(data, Stated.parse(eye="L"), Stated()))[0]

        for data, reason in {b"hang": "timed_out", b"grow": "too_large"}.items():
            record = prepare(data).record
            assert (record.failure.reason, record.geometry.eye) == (reason, "OS")

        child = prepare(b"sound")
        assert prepare(b"sound") == child != os.getpid()
        os.kill(child, signal.SIGKILL)  # No file is to blame for this.
        assert psutil.pid_exists(prepare(b"sound"))
    assert set(psutil.Process().children()) <= before
