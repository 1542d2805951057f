"""Whether the files that a table names are still there."""

from collections import defaultdict
from collections.abc import Iterable

from rnfl_ray.core.errors import UsageError
from rnfl_ray.core.redaction import lacks_its_query
from rnfl_ray.sources.listing import Lister
from rnfl_ray.sources.names import with_odd_bytes


def existing(paths: Iterable[str], memory: str | None = None) -> dict[str, bool | None]:
    """For each path as a table shows it: True if the file is there, False if it has gone.

    None means that nobody can tell: storage failed, or cannot be asked without the URL's secret.
    `memory` is the folder in which a `Lister` has remembered what tars hold.
    """
    answers: dict[str, bool | None] = dict.fromkeys(paths)
    by_server = defaultdict(list)
    for path in answers:
        if not lacks_its_query(path):
            by_server[tuple(path.split("/", 3)[:3]) if "://" in path else ()].append(path)
    for group in by_server.values():
        try:
            files = Lister(memory=memory).describe(map(with_odd_bytes, group))
            answers.update(zip(group, (file.exists for file in files), strict=True))
        except UsageError:  # This bucket refuses everything, which says nothing of the others.
            continue
    return answers
