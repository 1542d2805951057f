"""Join a Ray cluster or start a private one, and keep its chatter off the screen."""

import logging
import os
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, suppress
from pathlib import Path
from urllib.parse import urlsplit

import joblib
import ray
from ray.exceptions import RayError

from rnfl_ray.core.errors import UsageError
from rnfl_ray.engine.privacy import loopback_only
from rnfl_ray.engine.temporarily import with_attribute, with_environment
from rnfl_ray.engine.tuning import LEAN_RAY
from rnfl_ray.methods.runtimes import has_usable_gpu
from rnfl_ray.sources.files import write_bytes
from rnfl_ray.sources.requests import without_secrets

# Ray's default is a third of all memory. A small store makes back-pressure keep memory flat.
_OBJECT_STORE_BYTES_PER_CORE = 96 * 2**20
_LOGGERS = ("ray", "ray.data", "ray.train", "ray.serve")
_CONNECT_S = 5


@contextmanager
def ray_session(
    log: str | None = None, address: str | None = None, tuning: dict[str, str] = LEAN_RAY
) -> Iterator[bool]:
    """Use the caller's Ray, or join the cluster at `address`, or else start a Ray and end it.

    The address `local` also starts one. Yields whether the Ray is one of our own, which
    alone gets the environment variables in `tuning`.
    """
    with ExitStack() as stack:
        if log:
            stack.enter_context(_logging_to(log))
        if ray.is_initialized():
            yield False
            return
        # Ray's job API sets this. A job must use the cluster that it was submitted to.
        is_job = "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ
        if address != "local" and (address or is_job):
            stack.callback(ray.shutdown)
            _join(address or "auto")
            yield False
            return
        stack.enter_context(loopback_only())
        stack.enter_context(with_environment(tuning | dict(os.environ)))
        stack.callback(ray.shutdown)
        ray.init(
            address="local",
            include_dashboard=False,
            log_to_driver=False,
            configure_logging=False,
            object_store_memory=_OBJECT_STORE_BYTES_PER_CORE * max(joblib.cpu_count(), 2),
            # Without torch, work that Ray placed on a GPU would leave most of the cores idle.
            num_gpus=None if has_usable_gpu() else 0,
        )
        yield True


def _join(address: str) -> None:
    if "://" in address:
        raise UsageError(
            "--address takes auto, local or the head's HOST:PORT, on a machine of the cluster. "
            "From elsewhere, submit the command with `ray job submit`."
        )
    try:
        named = os.environ.get("RAY_ADDRESS", address) if address == "auto" else address
        if named != "auto":  # Ray itself would go on trying a wrong address for many minutes.
            head = urlsplit(f"//{named}")
            socket.create_connection((head.hostname, head.port or 0), _CONNECT_S).close()
        ray.init(address=address, log_to_driver=False, configure_logging=False)
    except (OSError, ValueError, RuntimeError, RayError) as error:
        raise UsageError(
            f"Cannot join a Ray cluster at {address} ({str(error).splitlines()[0]}). "
            "Check the address, the token and that the cluster is running."
        ) from error


def cores_and_gpus() -> tuple[int, int]:
    resources = ray.cluster_resources()
    return max(int(resources.get("CPU", 1)), 1), int(resources.get("GPU", 0))


def cores_per_worker(workers: int) -> int:
    """The most that each of this many can have, with a GPU if there are any, within one node."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    cores, gpus = cores_and_gpus()

    def places(each: int) -> float:
        return sum(
            min(n.get("CPU", 0) // each, n.get("GPU", 0) if gpus else workers) for n in nodes
        )

    return next((each for each in range(cores, 0, -1) if places(each) >= workers), 1)


@contextmanager
def _logging_to(log: str) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        local = Path(folder, "ray.log")
        handler = logging.FileHandler(local, encoding="utf-8")
        handler.setLevel(logging.INFO)
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
        stack.callback(_copy_log, local, log)
        stack.callback(handler.close)
        stack.enter_context(_native_output_to(local))
        for logger in map(logging.getLogger, _LOGGERS):
            stack.enter_context(with_attribute(logger, "handlers", [handler]))
            stack.enter_context(with_attribute(logger, "propagate", False))
        yield


def _copy_log(local: Path, log: str) -> None:
    with suppress(OSError):  # On a full disk, this must not hide the error that says so.
        write_bytes(log, without_secrets(local.read_text(errors="replace")).encode())


@contextmanager
def _native_output_to(log: Path) -> Iterator[None]:
    """Ray's C++ side writes straight to descriptor 2. Python's own errors stay on screen."""
    with open(os.dup(2), "w", buffering=1, errors="replace") as screen, log.open("ab") as file:
        os.dup2(file.fileno(), 2)
        try:
            with redirect_stderr(screen if sys.stderr is sys.__stderr__ else sys.stderr):
                yield
        finally:
            os.dup2(screen.fileno(), 2)
