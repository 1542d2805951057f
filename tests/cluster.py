"""A Ray cluster of several nodes on loopback, in a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.s3 import free_port


class LocalCluster:
    """It starts as a head without CPUs. Commands that run in `environment` find it."""

    def __init__(self, process, environment):
        self._process, self.environment = process, environment
        self.address, self.nodes = self._answer(), []

    def add_node(self, **resources):
        """Returns the process id of its raylet, which is its workers' parent."""
        self.nodes.append(self._ask(resources))
        return self.nodes[-1]

    def remove_node(self, raylet):
        self.nodes.remove(self._ask(raylet))

    def _ask(self, request):
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return self._answer()

    def _answer(self):
        return json.loads(self._process.stdout.readline())


@contextmanager
def local_cluster(autoscaling_config=None):
    """With the path of a config, Ray's own autoscaler runs on the head."""
    with tempfile.TemporaryDirectory() as home:
        # Without this file, the job API's server asks cloud metadata addresses where it is.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        port = free_port()
        environment = os.environ | {
            "HOME": home,
            "RAY_TMPDIR": home,
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{port}",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": os.urandom(16).hex(),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "GLOO_SOCKET_IFNAME": "lo",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_worker_niceness": "0",
            "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.4",
        }
        if autoscaling_config:
            environment |= {
                "RAY_enable_autoscaler_v2": "1",
                "AUTOSCALER_UPDATE_INTERVAL_S": "1",
                "PYTHONPATH": str(Path(__file__).parents[1]),
            }
        with subprocess.Popen(
            [sys.executable, "-m", __name__, str(port), str(autoscaling_config or "")],
            env=environment,
            cwd=Path(__file__).parents[1],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            yield LocalCluster(process, environment)


def _serve(port, autoscaling_config):
    """Adds and removes nodes as its input says, and ends them all when its input ends."""
    import rnfl_ray.engine  # noqa: F401  Its switches must be set before Ray loads.

    # isort: split
    from ray.cluster_utils import Cluster

    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    cluster, nodes = Cluster(), {}
    try:
        # Nodes are found dead in seconds, not in a minute.
        checks = {"health_check_period_ms": 500, "health_check_initial_delay_ms": 0}
        scaling = {"no_monitor": False, "autoscaling_config": autoscaling_config}
        os.environ.update(RAY_CLOUD_INSTANCE_ID="head", RAY_NODE_TYPE_NAME="head")
        cluster.add_node(
            **(scaling if autoscaling_config else {}),
            num_cpus=0,
            include_dashboard=True,
            dashboard_host="127.0.0.1",
            dashboard_port=port,
            dashboard_agent_listen_port=free_port(),
            _system_config=checks,
        )
        print(json.dumps(cluster.address), file=answers)
        for request in map(json.loads, sys.stdin):
            if isinstance(request, dict):
                os.environ.update(request.pop("environment", {}))
                node = cluster.add_node(**request)
                request = node.all_processes["raylet"][0].process.pid
                nodes[request] = node
            else:
                cluster.remove_node(nodes.pop(request), allow_graceful=False)
            print(request, file=answers)
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    _serve(int(sys.argv[1]), sys.argv[2])
