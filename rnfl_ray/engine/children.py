"""Start the child processes that `isolation.py` works in. Importing this costs almost nothing."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Pipe

from rnfl_ray.engine.tuning import LEAN_PROCESS

# What a child needs for a scan with drawn lines, the commonest single file.
_FOR_A_SCAN = ("rnfl_ray.engine.decoding", "rnfl_ray.methods.boundary_net", "scipy.linalg")


class Child:
    """A Python process that imports `modules`, and then waits for work on `pipe`."""

    def __init__(self, modules: tuple[str, ...] = ()) -> None:
        # Forking a process with threads is unsafe, and `multiprocessing` would run the user's
        # script again. In a session of its own, the child is not sent the terminal's Ctrl-C.
        self.pipe, theirs = Pipe()
        arguments = ["-P", "-m", "rnfl_ray.engine.isolation", str(theirs.fileno()), *modules]
        environment = {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"}
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, *arguments],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=LEAN_PROCESS | dict(os.environ) | environment,
                start_new_session=True,
            )

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self.pipe.close()


_spares: list[Child] = []


@contextmanager
def spare_child() -> Iterator[None]:
    """Start a child ahead of need, so that it imports its libraries while this process does."""
    _spares.append(Child(_FOR_A_SCAN))
    try:
        yield
    finally:
        end_spare_child()


def end_spare_child() -> None:
    while _spares:
        _spares.pop().close()


def new_child() -> Child:
    return _spares.pop() if _spares else Child()
