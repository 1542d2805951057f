"""Whatever ends a run, it says so, leaves no process, and the next run finishes it."""

import io
import os
import signal
import subprocess
import tarfile
from pathlib import Path

import psutil
import pytest

import rnfl_ray
from rnfl_ray.sources import files
from tests import faults
from tests.runs import folder_of, without_ray  # noqa: F401
from tests.scans import command, distinct_copies

SCANS = 1000


def start(*arguments):
    """In a session of its own, like a terminal's, where Ctrl-C goes to every process."""
    return psutil.Popen(
        command(*arguments),
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def test_a_run_outlives_its_writer_and_is_resumed_after_ctrl_c_and_kill(
    cohort, tmp_path, shared_ray
):
    archive, out = tmp_path / "scans.tar.gz", tmp_path / "out"
    files = distinct_copies(sorted((cohort.parent / "scans").iterdir())[:8], SCANS)
    with tarfile.open(archive, "w:gz", compresslevel=0) as tar:
        for number, data in enumerate(files):
            member = tarfile.TarInfo(f"{number:03}.png")
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    arguments = ("score", archive, "-o", out, "--device", "spectralis", "--model", "boundary-net")
    arguments += ("--address", "local")

    def after_another_part(run):
        parts = faults.parts_in(out)
        faults.wait_until(lambda: faults.parts_in(out) > parts or run.poll() is not None)
        return faults.family(run)

    run = start(*arguments)
    faults.kill("writer", run)
    everyone = after_another_part(run)
    os.killpg(run.pid, signal.SIGINT)
    message = run.communicate(timeout=60)[1]
    assert (run.returncode, faults.survivors(everyone)) == (130, [])
    assert "Interrupted. What was scored is kept" in message
    assert "Traceback" not in message

    run = start(*arguments)
    everyone = after_another_part(run)
    run.kill()
    run.wait()
    faults.end_agents(everyone)
    assert faults.survivors(everyone) == []

    summary = rnfl_ray.score(archive, out, device="spectralis", models="boundary-net")
    assert 0 < summary.reused < SCANS
    results = summary.results
    assert list(results.id) == [f"{number:03}.png" for number in range(SCANS)]
    assert results.rnfl_global_um.notna().all()
    assert results.groupby(results.index % 8).rnfl_global_um.std().max() < 0.001


@pytest.mark.usefixtures("without_ray")
def test_a_full_disk_leaves_earlier_results_as_they_were(tmp_path, monkeypatch):
    scans, out = folder_of(tmp_path / "scans", a=1), tmp_path / "out"
    rnfl_ray.score(scans, out)
    tables = [out / name for name in ("results.parquet", "results.csv", "profiles.parquet")]
    before = [table.read_bytes() for table in tables]
    folder_of(scans / "more", b=2)
    real_open = files.LocalFileSystem.open

    for full_at in (".part-", ".profiles.", ".results.csv"):

        def open_until_full(self, path, *arguments, full_at=full_at):
            return real_open(self, "/dev/full" if full_at in Path(path).name else path, *arguments)

        with monkeypatch.context() as patch:
            patch.setattr(files.LocalFileSystem, "open", open_until_full)
            with pytest.raises(rnfl_ray.UsageError, match=r"Cannot write to .*No space left"):
                rnfl_ray.score(scans, out)
        assert [table.read_bytes() for table in tables] == before
    assert not list(out.rglob("*.partial"))
    assert len(rnfl_ray.score(scans, out).results) == 2


def test_an_unwritable_output_is_refused_before_any_work(cohort):
    with pytest.raises(rnfl_ray.UsageError, match=r"^Cannot write to "):
        rnfl_ray.score(cohort, cohort / "out")
