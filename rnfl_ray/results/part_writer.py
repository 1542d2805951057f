"""How a worker adds its results to an output folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import TYPE_CHECKING

from rnfl_ray.core.schema import Result
from rnfl_ray.results.tasks import Task

if TYPE_CHECKING:
    from rnfl_ray.results.store import Store


@dataclass(frozen=True)
class PartWriter:
    """Small enough to send to every worker."""

    store: "Store"

    def check_shared(self) -> None:
        """Raise `UsageError` on a worker that cannot see the output folder."""
        self.store.check_shared()

    def write(self, scored: Sequence[tuple[Task, list[Result]]]) -> None:
        """Write one part, atomically. Each task comes with all the results of its file."""
        for task, results in scored:
            for result, key in zip(results, cycle(task.keys)):
                result.row["result_key"] = key
        self.store.write_part([result for _, results in scored for result in results])
