"""A small actor through which the workers of one stream tell its driver how things stand.

Ray Data reports nothing until a write has ended, and does not say which actors it started.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import ray

from rnfl_ray import __version__
from rnfl_ray.core.errors import UsageError


@dataclass
class News:
    """What has happened since the driver last asked."""

    done: list[Any] = field(default_factory=list)
    """An entry for each piece of work that is stored, such as a task's number."""
    actors: list[tuple[Any, str]] = field(default_factory=list)
    """The handle and the node of each actor that has started."""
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
    """Made by the driver, and sent to each worker."""

    def __init__(self) -> None:
        # The driver's node is the one that cannot be lost while the run goes on.
        here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        self._inbox: Any = ray.remote(_Inbox).options(num_cpus=0, label_selector=here).remote()
        self._version = __version__

    def take_news(self) -> News:
        return ray.get(self._inbox.take.remote())

    def close(self) -> None:
        ray.kill(self._inbox)

    def tell(self, news: News) -> None:
        ray.get(self._inbox.add.remote(news))

    def announce_actor(self) -> None:
        """Call this first in an actor, so that the driver can end it."""
        context = ray.get_runtime_context()
        actor = (context.current_actor, context.get_node_id())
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
