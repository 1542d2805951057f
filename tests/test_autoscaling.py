"""Scoring under Ray's real autoscaler, with the node types of `cluster.yaml` and no workers."""

import subprocess
import time

import pandas as pd

from tests import cloud, faults
from tests.cluster import local_cluster
from tests.scans import command

# The machines have fewer cores than their types promise, so that they start fewer processes.
RESOURCES = {"cpu": {"num_cpus": 1}, "gpu": {"num_cpus": 1, "num_gpus": 1}}


def test_a_cluster_without_workers_grows_a_cpu_node_and_then_a_gpu_node(cohort, tmp_path):
    started = {}

    def score(out, *options, boot_s=0):
        arguments = command("score", cohort, "-o", out, "--address", cluster.address, *options)
        run = subprocess.Popen(arguments, env=cluster.environment, stderr=subprocess.PIPE)

        def start_what_is_ordered():
            for machine, tags in cloud.ordered(tmp_path).items():
                if machine not in started:
                    time.sleep(boot_s)
                    started[machine] = kind = tags["ray-user-node-type"]
                    names = {"RAY_CLOUD_INSTANCE_ID": machine, "RAY_NODE_TYPE_NAME": kind}
                    cluster.add_node(environment=names, **RESOURCES[kind])
            return run.poll() is not None

        faults.wait_until(start_what_is_ordered)
        assert run.returncode == 0, run.stderr.read()
        return pd.read_parquet(out / "results.parquet").rnfl_global_um

    with local_cluster(cloud.write_config(tmp_path)) as cluster:
        # A machine boots for longer than the run would wait without a sign from the autoscaler.
        on_cpu = score(tmp_path / "first", boot_s=22)
        assert set(started.values()) == {"cpu"}
        on_gpu_node = score(tmp_path / "second", "--gpus", 1)
        assert list(started.values()).count("gpu") == 1
    assert on_cpu.notna().sum() == 24
    pd.testing.assert_series_equal(on_cpu, on_gpu_node, atol=0.05)
