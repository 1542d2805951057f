"""Make a training's examples on Ray Data, each actor in a child process of its own."""

from collections.abc import Generator, Sequence

import ray.data
from ray.exceptions import RayError

from rnfl_ray.core.errors import ImageError, UsageError
from rnfl_ray.engine.cluster import cores_and_gpus
from rnfl_ray.engine.isolation import Isolated
from rnfl_ray.engine.monitor import Monitor, News
from rnfl_ray.engine.streaming import Batch, block_size, dataset_of, unpacked, watched
from rnfl_ray.steps.examples import Labelled, MakeExample, Wanted

Made = Labelled | str | None
"""What `MakeExample` gives."""


class MakeExamples:
    def __init__(self, monitor: Monitor, make: MakeExample) -> None:
        monitor.announce_actor()
        self._monitor, self._make = monitor, Isolated(make)

    def __call__(self, batch: Batch) -> Batch:
        with self._monitor.passing_errors_on():
            made = [(item.number, self._made(item)) for item in unpacked(batch["item"])]
        self._monitor.tell(News(done=made))
        return batch

    def _made(self, item: Wanted) -> Made:
        try:
            return self._make(item)
        except ImageError as error:
            if item.image is None:
                raise UsageError("Simulating a scan crashed or took too long.") from error
            return f"{item.image.id}: {error}"


def make_examples(items: Sequence[Wanted], make: MakeExample) -> Generator[list[Made], None, None]:
    """Yield the outcomes in any order, each once. The examples themselves go to disk."""
    actors, monitor = min(cores_and_gpus()[0], len(items)), Monitor()
    size = block_size(len(items), actors)
    wanted = dataset_of("item", (items[n : n + size] for n in range(0, len(items), size)))
    made = wanted.map_batches(
        MakeExamples,
        fn_constructor_args=(monitor, make),
        compute=ray.data.ActorPoolStrategy(size=actors),
        num_cpus=0.9,
    )
    seen: set[int] = set()
    try:
        for news in watched(made, ray.data.Dataset.materialize, monitor):
            # Ray repeats a block whose actor died, perhaps after it had been reported.
            fresh = {number: outcome for number, outcome in news.done if number not in seen}
            seen |= fresh.keys()
            yield list(fresh.values())
    except RayError as error:
        cause = str(error).strip().splitlines()[-1]
        raise UsageError(f"Preparing the images failed ({cause}). Run again.") from error
