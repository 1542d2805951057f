"""Every switch that keeps Ray and MLflow from contacting anything or listening beyond loopback.

Import this module before either of them. It alone uses Ray's private names.
`tests/test_privacy.py` holds the promise.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rnfl_ray.engine.temporarily import with_attribute, with_environment

os.environ.update(
    RAY_USAGE_STATS_ENABLED="0",
    RAY_DATA_USAGE_DISABLED="1",
    RAY_USAGE_STATS_REPORT_URL="disabled:",
    # Under `uv run`, Ray would copy the working directory, images included.
    RAY_ENABLE_UV_RUN_RUNTIME_ENV="0",
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_MODEL_CATALOG_URI="",
)


@contextmanager
def loopback_only() -> Iterator[None]:
    """For a Ray that we start ourselves. A user's own cluster keeps its network settings."""
    from ray._private import node, ray_constants

    with (
        # Ray reads the variable into this constant on import, which may have happened already.
        with_attribute(ray_constants, "ENABLE_RAY_CLUSTER", False),
        with_environment({"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "GLOO_SOCKET_IFNAME": "lo"}),
        # The dashboard's process asks cloud metadata addresses, even with the dashboard off.
        with_attribute(node.Node, "start_api_server", lambda *_, **__: None),
    ):
        yield


def running_serve() -> dict[str, Any] | None:
    """Where a Serve that already runs on this Ray listens, and what it serves.

    Serve ignores the host that we ask for if it is already running, and has no public call that
    says which host it took. The answer has the fields of `ServeInstanceDetails`.
    """
    from ray.serve.context import _get_global_client

    client = _get_global_client(raise_if_no_controller_running=False)
    return client.get_serve_details() if client else None


def keep_replica_on_loopback() -> None:
    """Each Serve replica opens gRPC on all interfaces. On our own Ray, call this as it starts."""
    from ray._common.tls_utils import add_port_to_grpc_server
    from ray.serve._private import replica

    if os.environ.get("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER") == "0":
        replica.add_port_to_grpc_server = lambda server, address: add_port_to_grpc_server(
            server, "127.0.0.1:0"
        )
