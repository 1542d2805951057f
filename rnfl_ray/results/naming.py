"""Give ids. An id stays with its entry unless that entry's manifest says otherwise."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from rnfl_ray.results.entries import Entry
from rnfl_ray.sources.manifests.manifest import Manifest

WITHOUT_COUNTER = r"CASE WHEN id LIKE '%)' THEN regexp_replace(id, ' \(\d+\)$', '') END"
"""SQL for the id that an entry wanted, if it got one such as `P1 (2)` instead."""


@dataclass
class Naming:
    entries: list[Entry] = field(default_factory=list)
    """Each entry that has got an id, or has had to give its id up."""
    refused: int = 0
    """How many entries did not get the id in their manifest, because another file has it."""
    displaced: int = 0
    """How many entries gave their id up, because their manifest now gives it to another file."""


def give_ids(asking: list[Entry], others: Iterable[Entry]) -> Naming:
    """The `id` of each asking entry is the one that it would like. `others` hold theirs."""
    holders = {entry.id: entry for entry in others}
    naming, tried = Naming(), Counter[str]()

    def give(entry: Entry, wanted: str) -> None:
        name = wanted
        while name in holders:
            tried[wanted] += 1
            name = f"{wanted} ({tried[wanted] + 1})"
        holders[name] = entry if name == entry.id else replace(entry, id=name)
        naming.entries.append(holders[name])

    displaced, data_frames = [], Manifest.of_data_frames()
    for entry in (entry for entry in asking if entry.own_id):
        holder = holders.get(entry.id)
        # Two DataFrames are two manifests, though they go by one name.
        if holder and entry.checksum and holder.manifest == entry.manifest != data_frames:
            displaced.append(holders.pop(entry.id))
        naming.refused += entry.id in holders
        give(entry, entry.id)
    for entry in displaced:
        give(replace(entry, own_id=None, listed_as=None), entry.path)
    naming.displaced = len(displaced)

    # Another folder may have a file of the same name. The newcomer then goes by its whole path.
    unnamed = [entry for entry in asking if not entry.own_id]
    uses = Counter(entry.id for entry in unnamed)
    for entry in unnamed:
        give(entry, entry.path if uses[entry.id] > 1 or entry.id in holders else entry.id)
    return naming
