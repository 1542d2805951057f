"""The kinds of actor that score images. Each takes a block of work and passes it on."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from rnfl_ray.core.errors import ImageError
from rnfl_ray.core.geometry import Stated
from rnfl_ray.engine.isolation import IsolatedSteps, failed_case
from rnfl_ray.methods.model import Model
from rnfl_ray.results.part_writer import PartWriter
from rnfl_ray.results.tasks import Task
from rnfl_ray.sources.requests import overlapped
from rnfl_ray.sources.stored import read_in_one_pass
from rnfl_ray.steps.case import Case
from rnfl_ray.steps.chain import Steps

# The members of a compressed tar travel with their bytes, through Ray's memory.
_BYTES_PER_BLOCK = 48 * 2**20


Work = tuple[Task, list[Case]]


def plan_blocks(tasks: Sequence[Task], most_tasks: int) -> list[list[Task]]:
    """Only one worker can read a compressed tar, so all its members start out in one block."""
    tars: dict[str, list[Task]] = {}
    for task in tasks:
        if task.file.is_streamed:
            tars.setdefault(task.file.archive, []).append(task)
    others = (task for task in tasks if not task.file.is_streamed)
    return [*tars.values(), *_in_blocks(others, most_tasks)]


def _in_blocks(tasks: Iterable[Task], most_tasks: int) -> Iterator[list[Task]]:
    block: list[Task] = []
    carried = 0
    for task in tasks:
        block.append(task)
        carried += task.size if task.content else 0
        if len(block) >= most_tasks or carried >= _BYTES_PER_BLOCK:
            yield block
            block, carried = [], 0
    if block:
        yield block


class Unpack:
    """Streams a compressed tar once, and deals its members out in blocks of the usual size."""

    def __init__(self, most_tasks: int) -> None:
        self._most_tasks = most_tasks

    def __call__(self, tasks: list[Task]) -> Iterator[list[Task]]:
        if not tasks[0].file.is_streamed:
            return iter([tasks])
        by_file = defaultdict(list)  # A manifest may list a file under two ids.
        for task in tasks:
            by_file[task.file].append(task)
        unpacked = (
            replace(task, content=content)
            for file, content in read_in_one_pass(by_file)
            for task in by_file[file]
        )
        return _in_blocks(unpacked, self._most_tasks)


class Prepare:
    """Threads read ahead while a child process decodes and prepares. Imports no torch."""

    def __init__(self, models: Sequence[Model], options: Stated) -> None:
        self._steps, self._options = IsolatedSteps(Steps(models)), options

    def __call__(self, tasks: list[Task]) -> list[Work]:
        contents = overlapped(_read, tasks, size=lambda task: task.size)
        return [
            (replace(task, content=None), self._cases(task, content))
            for task, content in zip(tasks, contents, strict=True)
        ]

    def close(self) -> None:
        self._steps.close()

    def _cases(self, task: Task, content: bytes | ImageError) -> list[Case]:
        if isinstance(content, ImageError):
            return [failed_case(content.finding, task.stated, self._options)]
        return self._steps.prepare(content, task.stated, self._options, task.models)


def _read(task: Task) -> bytes | ImageError:
    return task.file.content() if task.content is None else task.content


class Predict:
    def __init__(self, models: Sequence[Model]) -> None:
        from rnfl_ray.steps.predictor import Predictor

        self._predictor = Predictor(Steps(models).models.values())

    def __call__(self, work: list[Work]) -> list[Work]:
        self._predictor.predict([case for _, cases in work for case in cases])
        return work


class MeasureAndStore:
    """Writes one part for each block, and returns the numbers of the tasks that are done."""

    def __init__(self, models: Sequence[Model], writer: PartWriter) -> None:
        writer.check_shared()
        self._steps, self._writer = Steps(models), writer

    def __call__(self, work: list[Work]) -> list[int]:
        scored = [
            (task, [self._steps.measure(case, name) for case in cases for name in task.models])
            for task, cases in work
        ]
        self._writer.write(scored)
        return [task.number for task, _ in work]
