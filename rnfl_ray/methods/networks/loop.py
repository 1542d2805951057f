"""The one training loop. It knows nothing of Ray, and spreads over any process group it finds."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.optim import lr_scheduler

from rnfl_ray.methods.base import Arrays, Method, Settings
from rnfl_ray.methods.networks.devices import best_device, on_best_device, to_network_input

State = dict[str, Any]


@dataclass(frozen=True)
class Job:
    """One network to train."""

    method: Method
    load: Callable[[int], Arrays]
    """Gives the example of a number. Examples are read as needed and never held together."""
    training: list[int]
    validation: list[int]
    """For the learning rate and early stopping alone. May be empty."""
    seed: int
    start_weights: dict[str, Tensor] | None = None
    subjects: Sequence[str] = ()
    """By example number."""


def train(job: Job, resume: State | None = None) -> Iterator[State]:
    """Yield the state after each epoch. Passing one back as `resume` gives the same result.

    A state has the `weights` to keep, the `history` of losses, and whether it is `finished`.
    """
    if job.method.fits_at_once:
        yield _fit_at_once(job)
        return
    settings = job.method.settings
    torch.manual_seed(job.seed)
    network = on_best_device(job.method.network())
    if job.start_weights:
        network.load_state_dict(job.start_weights)
    optimizer = torch.optim.AdamW(
        network.parameters(), settings.learning_rate, weight_decay=settings.weight_decay
    )
    steps = settings.epochs * len(_batches(job.training, settings.batch_size))
    scheduler = _scheduler(optimizer, settings, steps)
    parts: dict[str, Any] = {"network": network, "optimizer": optimizer, "scheduler": scheduler}
    state = resume or {"history": [], "finished": False}
    if resume:
        for name, part in parts.items():
            part.load_state_dict(resume[name])
    shared = nn.parallel.DistributedDataParallel(network) if _workers() > 1 else network

    while not state["finished"]:
        epoch = len(state["history"])
        figures = {"learning_rate": optimizer.param_groups[0]["lr"]}
        figures["loss"] = _train_epoch(job, shared, optimizer, scheduler, epoch)
        if job.validation:
            figures["validation_loss"] = _validate(job, network)
        if isinstance(scheduler, lr_scheduler.ReduceLROnPlateau):
            scheduler.step(figures.get("validation_loss", figures["loss"]))

        history = [*state["history"], figures]
        stale = _stale_epochs(history) if settings.stop_after_epochs and job.validation else 0
        now = deepcopy({name: part.state_dict() for name, part in parts.items()})
        state = now | {
            "weights": state["weights"] if stale else now["network"],
            "history": history,
            "finished": epoch + 1 >= settings.epochs or stale >= max(settings.stop_after_epochs, 1),
        }
        yield state


def _fit_at_once(job: Job) -> State:
    examples = [job.load(number) for number in job.training]
    fitted = job.method.fit(examples, np.take(job.subjects, job.training), job.seed)
    weights = {f"fitted.{name}": torch.tensor(array) for name, array in fitted.items()}
    history = [{"examples": len(examples)}]
    return {"weights": (job.start_weights or {}) | weights, "history": history, "finished": True}


def _train_epoch(
    job: Job,
    network: nn.Module,
    optimizer: torch.optim.Optimizer,
    scheduler: lr_scheduler.LRScheduler,
    epoch: int,
) -> float:
    rank = distributed.get_rank() if _workers() > 1 else 0
    order = np.random.default_rng([job.seed, epoch]).permutation(job.training).tolist()
    rng = np.random.default_rng([job.seed, epoch, rank + 1])
    torch.manual_seed(int(rng.integers(2**31)))
    network.train()
    losses = []
    for numbers in _batches(order, job.method.settings.batch_size):
        # Every worker must take every step, even if the batch is too small to go round.
        mine = numbers[rank :: _workers()] or numbers[:1]
        loss = _loss(job, network, mine, rng)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 5)
        optimizer.step()
        if isinstance(scheduler, lr_scheduler.OneCycleLR):
            scheduler.step()
        losses.append(loss.item())
    return _mean_over_workers(losses)


@torch.no_grad()
def _validate(job: Job, network: nn.Module) -> float:
    network.eval()
    rng = np.random.default_rng(job.seed)  # The same views each epoch, so that losses compare.
    batches = _batches(job.validation, job.method.settings.batch_size)
    return _mean_over_workers([_loss(job, network, numbers, rng).item() for numbers in batches])


def _loss(job: Job, network: nn.Module, numbers: list[int], rng: np.random.Generator) -> Tensor:
    examples = [job.method.augment(job.load(number), rng) for number in numbers]
    batch = {
        name: torch.from_numpy(np.stack([example[name] for example in examples])).to(best_device())
        for name in examples[0]
    }
    return job.method.loss(network(to_network_input(batch["image"], torch.float32)), batch)


def _batches(numbers: list[int], size: int) -> list[list[int]]:
    """Batches of nearly equal size: a last batch of one would upset batch normalisation."""
    return [part.tolist() for part in np.array_split(numbers, -(-len(numbers) // size))]


def _scheduler(
    optimizer: torch.optim.Optimizer, settings: Settings, steps: int
) -> lr_scheduler.LRScheduler:
    if settings.schedule == "one_cycle":
        return lr_scheduler.OneCycleLR(optimizer, settings.learning_rate, steps, pct_start=0.12)
    if settings.schedule == "plateau":
        return lr_scheduler.ReduceLROnPlateau(
            optimizer, patience=settings.plateau_epochs - 1, min_lr=settings.learning_rate / 100
        )
    return lr_scheduler.ConstantLR(optimizer, factor=1)


def _stale_epochs(history: list[dict[str, float]]) -> int:
    return len(history) - 1 - int(np.argmin([epoch["validation_loss"] for epoch in history]))


def _workers() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def _mean_over_workers(losses: list[float]) -> float:
    """All workers get the same figure, so that they stop at the same epoch."""
    mean = torch.tensor(np.mean(losses), device=best_device())
    if _workers() > 1:
        distributed.all_reduce(mean)
    return mean.item() / _workers()
