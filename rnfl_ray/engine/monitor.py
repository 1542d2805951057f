"""A small actor through which the workers of one stream tell its driver how things stand.

Ray Data reports nothing until a write has ended, and does not say which actors it started.
"""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import ray
from ray import cloudpickle

from rnfl_ray import __version__
from rnfl_ray.core.errors import UsageError


@dataclass
class News:
    """What has happened since the driver last asked."""

    done: list[Any] = field(default_factory=list)
    """An entry for each piece of work that is stored, such as a task's number."""
    actors: list[tuple[bytes, str]] = field(default_factory=list)
    """The pickled handle and the node of each actor that has started."""
    restarts: int = 0
    notes: set[str] = field(default_factory=set)
    failure: Exception | None = None
    """An error that the user can mend."""


class _Inbox:
    def __init__(self) -> None:
        self._news = News()

    def add(self, news: News) -> None:
        self._news.done += news.done
        self._news.actors += news.actors
        self._news.restarts += news.restarts
        self._news.notes |= news.notes
        self._news.failure = self._news.failure or news.failure

    def take(self) -> News:
        news, self._news = self._news, News()
        return news


class Monitor:
    """Sent to each worker. It holds the actor's name and no handle, because Ray 2.61 can hang in
    the exit of a worker that has borrowed a handle, and so leave its process behind."""

    def __init__(self) -> None:
        self._name, self._version = f"rnfl-{uuid.uuid4().hex}", __version__

    @contextmanager
    def listening(self) -> Iterator[Callable[[], News]]:
        """On the driver: run the actor, and yield a function that takes its news."""
        # The driver's node is the one that cannot be lost while the run goes on.
        here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        actor = ray.remote(_Inbox).options(name=self._name, num_cpus=0, label_selector=here)
        inbox: Any = actor.remote()
        try:
            yield lambda: ray.get(inbox.take.remote())
        finally:
            ray.kill(inbox)  # A worker that starts late now fails at once.

    def tell(self, news: News) -> None:
        ray.get(ray.get_actor(self._name).add.remote(news))

    def announce_actor(self) -> None:
        """Call this first in an actor, so that the driver can end it."""
        context = ray.get_runtime_context()
        actor = (cloudpickle.dumps(context.current_actor), context.get_node_id())
        self.tell(News(actors=[actor], restarts=int(context.was_current_actor_reconstructed)))
        with self.passing_errors_on():
            if self._version != __version__:
                message = f"The cluster has rnfl_ray {__version__}. Install {self._version} there."
                raise UsageError(message)

    @contextmanager
    def passing_errors_on(self) -> Iterator[None]:
        """On its way through Ray, an error that the user can mend would lose its plain form."""
        try:
            yield
        except (UsageError, OSError) as error:
            self.tell(News(failure=error))
            raise
