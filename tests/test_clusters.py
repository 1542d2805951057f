"""The jobs' real entry points, through Ray's job API, on a cluster that loses a node."""

import json
import shutil
import subprocess
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest

import rnfl_ray
from tests import faults
from tests.cluster import local_cluster
from tests.runs import without_ray  # noqa: F401
from tests.s3 import free_port
from tests.scans import command, distinct_copies, rnfl

JOBS = Path(__file__).parents[1] / "jobs"
SCANS = 400


@pytest.fixture(scope="module")
def cluster():
    with local_cluster() as running:
        yield running


def start(cluster, *arguments):
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(list(map(str, arguments)), env=cluster.environment, **output)


def finish(process, status=0):
    text, _ = process.communicate(timeout=300)
    assert process.returncode == status, text
    return text


def test_an_address_where_nothing_listens_is_refused(cohort, tmp_path):
    failed = rnfl("score", cohort, "-o", tmp_path, "--address", f"127.0.0.1:{free_port()}")
    assert failed.returncode == 2
    assert failed.stderr.splitlines()[-1].startswith("Error: Cannot join a Ray cluster at ")


@pytest.mark.usefixtures("without_ray")
def test_the_jobs_run_on_a_cluster_that_changes(cluster, cohort, tmp_path):
    scans, out, device = tmp_path / "new scans", tmp_path / "out", ["--device", "spectralis"]
    originals = sorted((cohort.parent / "scans").iterdir())[:8]
    scans.mkdir()
    for number, data in enumerate(distinct_copies(originals, SCANS)):
        (scans / f"{number:03}.png").write_bytes(data)
    few = scans / "00[0-7].png"
    undisturbed = rnfl_ray.score(few, tmp_path / "few", models="boundary-net", device="spectralis")

    head_alone = start(cluster, *command("score", scans, "-o", out, "--address", cluster.address))
    assert "The cluster has no free CPU" in finish(head_alone, status=2)

    gpu_node = psutil.Process(cluster.add_node(num_cpus=1, num_gpus=1))
    cpu_node = psutil.Process(cluster.add_node(num_cpus=1))
    job = start(cluster, JOBS / "rescore.sh", scans, out, "boundary-net", *device)
    placed = {cpu_node: set(), gpu_node: set()}
    while sum(map(len, placed.values())) < 3 and job.poll() is None:
        for node, stages in placed.items():
            stages |= {s for s in ("reader", "network", "writer") if faults.processes_of(s, node)}
        time.sleep(0.02)
    assert placed == {cpu_node: {"reader", "writer"}, gpu_node: {"network"}}
    cluster.remove_node(cpu_node.pid)
    assert f"{SCANS} scored" in finish(job)
    assert "Starting over" in (out / "ray.log").read_text()
    results = pd.read_parquet(out / "results.parquet")
    assert list(results.id) == sorted(scan.name for scan in scans.iterdir())
    same = results.columns.drop(["id", "path", "checksum", "result_key"])
    expected = pd.concat([undisturbed.results] * (SCANS // 8), ignore_index=True)
    pd.testing.assert_frame_equal(results[same], expected[same], atol=0.01)

    shutil.copy(originals[0], scans / "tonight.png")
    finish(start(cluster, JOBS / "nightly.sh", scans, out, "--model", "boundary-net", *device))
    run = json.loads((out / "run.json").read_text())
    assert (run["scored"], run["reused"]) == (1, SCANS)


def test_the_training_job_registers_a_model(cluster, cohort):
    for node in list(cluster.nodes):
        cluster.remove_node(node)
    cluster.add_node(num_cpus=2)
    quick = ["--from", "boundary-net", "--one-fold", "--epochs", 1, "--set", "simulated_scans=0"]
    job = start(cluster, JOBS / "train.sh", cohort, "boundary-net", "from-a-job", *quick)
    assert "Registered models:/from-a-job/1" in finish(job)


def test_a_training_worker_fits_on_one_node(monkeypatch):
    from rnfl_ray.engine import cluster

    def cores(workers, *nodes):
        total = {kind: sum(node.get(kind, 0) for node in nodes) for kind in ("CPU", "GPU")}
        monkeypatch.setattr("ray.nodes", lambda: [{"Alive": True, "Resources": n} for n in nodes])
        monkeypatch.setattr("ray.cluster_resources", lambda: total)
        return cluster.cores_per_worker(workers)

    assert cores(2, {"CPU": 8}) == 4
    assert cores(1, {"CPU": 8}, {"CPU": 8}) == 8
    assert cores(3, {"CPU": 8}, {"CPU": 8}) == 4
    assert cores(2, {"CPU": 64}, {"CPU": 8, "GPU": 2}) == 4
