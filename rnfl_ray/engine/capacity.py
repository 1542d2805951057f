"""How much of a Ray cluster a job can have, and asking its autoscaler for what is missing."""

import time
from dataclasses import dataclass

import ray
from ray.autoscaler.v2.sdk import get_cluster_status
from ray.util.placement_group import placement_group, remove_placement_group

from rnfl_ray.core.errors import UsageError

# The actors of a job that has just ended take a moment to give their resources back.
_SETTLING_S = 5
# An autoscaler looks at the demand every five seconds, and a cloud takes minutes to start a node.
_ANSWER_S = 20
_START_S = 20 * 60
_LOOK_EVERY_S = 0.2


@dataclass(frozen=True)
class Capacity:
    cores: int
    """Free now, on the nodes that CPU work may use."""
    gpus: int
    """Free now on any node, and wanted."""
    avoided_nodes: tuple[str, ...] = ()
    """GPU nodes that are kept for inference."""


def free_capacity(gpus: int | None = None, gpu_is_worth_a_node: bool = False) -> Capacity:
    """Wait for a core, and for `gpus` GPUs. If `gpus` is None, take whichever are free.

    Raises `UsageError` if the cluster cannot give them, since Ray itself would wait for ever.
    """
    _let_settle()
    wanted = int(gpu_is_worth_a_node) if gpus is None else gpus
    if _free("CPU") < 1 or _free("GPU") < wanted:
        _grow([{"CPU": 1.0}] + [{"GPU": 1.0}] * wanted)
        _let_settle()
    for kind, needed in (("CPU", 1), ("GPU", gpus or 0)):
        if _free(kind) < needed:
            raise UsageError(_shortage(kind))

    cores, usable_gpus = _free("CPU"), _free("GPU") if gpus is None else gpus
    gpu_nodes = {
        node["NodeID"]: node["Resources"].get("CPU", 0)
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get("GPU")
    }
    elsewhere = int(cores - sum(gpu_nodes.values()))
    # If nearly all the cores are on GPU nodes, keeping off them would starve the GPUs.
    if usable_gpus and elsewhere > 0 and 4 * elsewhere >= cores:
        return Capacity(elsewhere, usable_gpus, tuple(gpu_nodes))
    return Capacity(cores, usable_gpus)


def _free(kind: str) -> int:
    return int(ray.available_resources().get(kind, 0) + 0.001)


def _whole(kind: str) -> int:
    return int(ray.cluster_resources().get(kind, 0))


def _let_settle() -> None:
    deadline = time.monotonic() + _SETTLING_S
    while any(_free(kind) < _whole(kind) for kind in ("CPU", "GPU")):
        if time.monotonic() > deadline:
            return
        time.sleep(_LOOK_EVERY_S)


def _grow(bundles: list[dict[str, float]]) -> None:
    """Ask for these resources, and wait for as long as the autoscaler is starting nodes.

    Each is asked for apart, so that a cloud with no GPU to give still gives the core. Unlike
    `request_resources`, these requests overwrite nobody else's and end with a killed job.
    """
    groups = [placement_group([bundle]) for bundle in bundles]
    try:
        started = last_sign = time.monotonic()
        while not all(group.wait(1) for group in groups):
            status, now = (
                get_cluster_status(ray.get_runtime_context().gcs_address),
                time.monotonic(),
            )
            if status.pending_launches or status.pending_nodes:
                last_sign = now
            if now - last_sign > _ANSWER_S or now - started > _START_S:
                return
    finally:
        for group in groups:
            remove_placement_group(group)


def _shortage(kind: str) -> str:
    remedy = "Lower --gpus, add a GPU node" if kind == "GPU" else "Add a node"
    return (
        f"The cluster has {_free(kind) or 'no'} free {kind}, of {_whole(kind)} in all, and no "
        f"autoscaler has added enough. {remedy}, or wait for its other jobs to end."
    )
