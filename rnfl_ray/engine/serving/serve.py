"""Run the application on this machine, or on a cluster, until told to stop."""

import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, count
from typing import Any

import ray.serve
from ray.serve.config import HTTPOptions

from rnfl_ray.core.errors import UsageError
from rnfl_ray.engine.cluster import ray_session
from rnfl_ray.engine.models import resolve_models
from rnfl_ray.engine.privacy import running_serve
from rnfl_ray.engine.serving.application import KEY_VARIABLE, Options, application, checked_key
from rnfl_ray.engine.serving.guard import is_loopback
from rnfl_ray.engine.tuning import LEAN_SERVE
from rnfl_ray.methods.runtimes import check_can_run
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
    """Serve for as long as the `with` block lasts. Any host but loopback needs an API key.

    If the caller's Ray already runs Serve, its host and port are used, and its applications stay.
    """
    if not checked_key(api_key) and not is_loopback(host):
        raise UsageError(f"Others could reach {host}. Set an API key in {KEY_VARIABLE} first.")
    if max_upload_mb < 1:
        raise UsageError("--max-upload-mb must be 1 or more.")
    references = [models] if isinstance(models, str) else list(map(str, models))
    for model in resolve_models(references):  # A wrong name should not wait for Ray to start.
        check_can_run(model)
    if not ray.is_initialized():
        port = _free_port(host, port)

    with ray_session(str(home_folder() / "serve.log"), tuning=LEAN_SERVE):
        theirs = running_serve()
        if theirs:
            host, port = _address_of(theirs)
        else:
            port = _free_port(host, port)
            ray.serve.start(
                proxy_location="HeadOnly",
                http_options={"host": host, "port": port},
                logging_config={"enable_access_log": False},
            )
        name, route = _unused_name_and_route(theirs["applications"] if theirs else {})

        def deploy() -> None:
            options = Options(models=references, max_upload_mb=max_upload_mb)
            try:
                ray.serve.run(application(options, api_key), name=name, route_prefix=route)
            except RuntimeError as error:
                cause = str(error).splitlines()[-1]
                raise UsageError(f"The service did not start: {cause}") from error

        try:
            deploy()
            url = f"http://{f'[{host}]' if ':' in host else host}:{port}{route.rstrip('/')}"
            yield Server(url, deploy)
        finally:
            if theirs or set(ray.serve.status().applications) - {name}:
                ray.serve.delete(name)
            else:
                ray.serve.shutdown()


def _address_of(theirs: dict[str, Any]) -> tuple[str, int]:
    """A Ray has one Serve, so the caller's host and port hold for our application too."""
    http = HTTPOptions(**theirs["http_options"])
    if not http.host or not theirs["proxies"]:
        raise UsageError("Serve runs on this Ray without HTTP. Start it with a host and a port.")
    every_interface = {"0.0.0.0": "127.0.0.1", "::": "::1"}
    return every_interface.get(http.host, http.host), http.port


def _unused_name_and_route(applications: dict[str, Any]) -> tuple[str, str]:
    """Deploying under the name of another application would replace it."""
    routes = {other["route_prefix"] for other in applications.values()}
    names = chain([NAME], (f"{NAME}-{number}" for number in count(2)))
    name = next(name for name in names if name not in applications and f"/{name}" not in routes)
    return name, f"/{name}" if "/" in routes else "/"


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
