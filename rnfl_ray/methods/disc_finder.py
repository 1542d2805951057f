"""The shipped disc finder, which every photo method relies on."""

import hashlib
from collections.abc import Mapping
from functools import cache

import numpy as np

from rnfl_ray.fundus.finder import LIKELY_SIDE, SeenDisc, locate_disc
from rnfl_ray.methods.model_files import SHIPPED

__all__ = ["LIKELY_SIDE", "NAME", "DiscFinder", "SeenDisc", "digest", "find_disc"]

NAME = "disc-finder"
_NETWORKS = ("search", "close_up")


class DiscFinder:
    """Runs the graphs `search` and `close_up` on one thread."""

    def __init__(self, graphs: Mapping[str, bytes]) -> None:
        from rnfl_ray.methods.runtimes.onnx_runtime import GraphSession  # Only photos need it.

        self._search, self._close_up = (GraphSession(graphs[name], 1) for name in _NETWORKS)

    def __call__(self, rgb: np.ndarray) -> SeenDisc:
        return locate_disc(
            rgb,
            search=lambda views: self._search(views)["cells"],
            close_up=lambda views: self._close_up(views)["cells"],
        )


def find_disc(rgb: np.ndarray) -> SeenDisc:
    """The likeliest disc in a (rows, columns, RGB) uint8 photo. `is_disc` says if it is one."""
    return _shipped_finder()(rgb)


@cache
def digest() -> str:
    """Changes with the finder's files."""
    return hashlib.sha256(b"".join(_shipped_graphs().values())).hexdigest()


@cache
def _shipped_finder() -> DiscFinder:
    return DiscFinder(_shipped_graphs())


def _shipped_graphs() -> dict[str, bytes]:
    return {name: (SHIPPED / NAME / f"{name}.onnx").read_bytes() for name in _NETWORKS}
