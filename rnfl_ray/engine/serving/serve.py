"""Run the application on this machine, or on a cluster, until told to stop."""

import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import ray.serve

from rnfl_ray.core.errors import UsageError
from rnfl_ray.engine.cluster import ray_session
from rnfl_ray.engine.models import resolve_models
from rnfl_ray.engine.serving.application import KEY_VARIABLE, Options, application, checked_key
from rnfl_ray.engine.serving.guard import is_loopback
from rnfl_ray.sources.files import Location, home_folder

NAME = "rnfl"


@dataclass(frozen=True)
class Server:
    url: str
    redeploy: Callable[[], object]
    """Resolve the models again and switch to them. No request fails meanwhile."""


@contextmanager
def serve(
    models: Sequence[Location] = (),
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    api_key: str | None = None,
    max_upload_mb: int = 64,
) -> Iterator[Server]:
    """Serve for as long as the `with` block lasts. Any host but loopback needs an API key."""
    if not checked_key(api_key) and not is_loopback(host):
        raise UsageError(f"Others could reach {host}. Set an API key in {KEY_VARIABLE} first.")
    if max_upload_mb < 1:
        raise UsageError("--max-upload-mb must be 1 or more.")
    references = [models] if isinstance(models, str) else list(map(str, models))
    resolve_models(references)  # A wrong name should not wait for Ray to start.
    port = _free_port(host, port)

    def deploy() -> None:
        options = Options(models=references, max_upload_mb=max_upload_mb)
        try:
            ray.serve.run(application(options, api_key), name=NAME)
        except RuntimeError as error:
            raise UsageError(f"The service did not start: {str(error).splitlines()[-1]}") from error

    with ray_session(str(home_folder() / "serve.log")):
        try:
            ray.serve.start(
                proxy_location="HeadOnly",
                http_options={"host": host, "port": port},
                logging_config={"enable_access_log": False},
            )
            deploy()
            yield Server(f"http://{f'[{host}]' if ':' in host else host}:{port}", deploy)
        finally:
            ray.serve.shutdown()


def _free_port(host: str, port: int) -> int:
    """Port 0 stands for any free one."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with socket.socket(family) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((host, port))
            return int(probe.getsockname()[1])
    except (OSError, OverflowError) as error:
        raise UsageError(f"Cannot listen on {host}:{port} ({error}). Choose another.") from None
