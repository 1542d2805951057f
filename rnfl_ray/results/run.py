"""One run of scoring as its output sees it: what is left to do, and then what has changed."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice

from rnfl_ray.core.errors import UsageError
from rnfl_ray.core.geometry import Stated
from rnfl_ray.results.entries import Entry
from rnfl_ray.results.folder import ARCHIVES
from rnfl_ray.results.keys import RunSettings, digest, result_key, stated_text
from rnfl_ray.results.matching import description, match
from rnfl_ray.results.naming import WITHOUT_COUNTER
from rnfl_ray.results.outcome import Outcome, Tally
from rnfl_ray.results.parts import StoredResult, lacking_models
from rnfl_ray.results.records import Records
from rnfl_ray.results.rewriting import rewrite_tables
from rnfl_ray.results.sightings import Sighting, checksums, file_key
from rnfl_ray.results.store import Store
from rnfl_ray.results.tasks import Task
from rnfl_ray.results.updating import Update
from rnfl_ray.results.whereabouts import Whereabouts, searched_folder
from rnfl_ray.sources.inputs import Input
from rnfl_ray.sources.names import shown

_BY_FOLDER, _BY_MANIFEST = 1, 2
_SIGHTINGS_AT_ONCE = 50_000


class Run:
    """Call `plan`, have its tasks scored, and call `finish`.

    A file that is listed just as it was last time costs one digest. Only the others become
    sightings, so a nightly run's memory follows the new files and not the cohort.
    """

    def __init__(self, store: Store, settings: RunSettings) -> None:
        self.files = 0
        """How many files the inputs have."""
        self._store, self._settings = store, settings
        self._recipes = lru_cache(maxsize=4096)(settings.recipes)
        self._whereabouts = Whereabouts(store.path(ARCHIVES))
        self._sightings: list[Sighting] = []
        self._scored: list[Sighting] = []
        self._locations: set[str] = set()
        self._unchanged = bytearray()
        """For each entry's number: 0, or how the listing that found it unchanged reached it."""

    def plan(self, inputs: Iterable[Input], locations: Iterable[str]) -> list[Task]:
        """`locations` are the folders, patterns and manifests that the inputs are listed from."""
        self._locations = set(locations)
        remaining = iter(inputs)
        first = list(islice(remaining, 1))  # A mistyped input fails before the output is opened.
        with self._store.snapshot() as records:
            self._sight(chain(first, remaining), records)
            self._store.check_writable()
            entries = self._related_entries(records)
            self._drop_repeats(entries)
            self._find_checksums(records, entries)
            for sighting, entry in self._match(self._related_entries(records)).items():
                sighting.stated = description(sighting, entry)[1]
            return self._tasks(records)

    def finish(self) -> Outcome:
        """Bring the ledger and the tables up to date. Another job may have changed them since."""
        with self._store.locked() as records:
            read = records.parts.checksums(sighting.file_key for sighting in self._scored)
            for sighting in self._scored:
                sighting.checksum = read.get(sighting.file_key)
            entries = self._related_entries(records)
            pairs = self._match(entries)

            update = Update(records, self._settings, self._whereabouts, self._unchanged)
            for sighting, found in self._with_results(records):
                update.add(sighting, pairs.get(sighting), found)
            folders = {*self._locations, *map(searched_folder, self._locations)}
            update.save(self._sightings, entries, folders)

            tally = Tally(records, self._settings, update)
            rewrite_tables(records, tally.count)
            return tally.outcome()

    def _sight(self, inputs: Iterable[Input], records: Records) -> None:
        settled = _settled_entries(records)
        self._unchanged = bytearray(records.ledger.next_number)
        settings = digest(*sorted(self._recipes(Stated()).values()))
        shown_once = lru_cache(maxsize=16)(shown)
        # Hashes take less memory than the ids and the paths of a large manifest would.
        listed_ids, listed_paths = set(), set()
        for image in inputs:
            self.files += 1
            file, path, manifest = image.file, image.file.key, None
            self._locations.discard(path)  # A single file has nothing under it that could go.
            if image.manifest:
                manifest = shown_once(image.manifest)
                if (listed_id := hash((manifest, image.id))) in listed_ids:
                    raise UsageError(
                        f"{image.id!r} is listed more than once in {manifest}. "
                        "Give each row its own id."
                    )
                listed_ids.add(listed_id)
                listed_paths.add(hash(path))
            listed_as = None
            if file.stamp and not file.failure:
                listed_as = digest(path, file.stamp, settings, _said_of(image, manifest))
                if (number := settled.pop(int(listed_as, 16), None)) is not None:
                    self._unchanged[number] = _BY_MANIFEST if manifest else _BY_FOLDER
                    continue
            own_id = image.id if image.has_own_id else None
            # Without a stamp, nothing that an earlier run has read can stand for this file.
            key = file_key(file) if file.stamp else uuid.uuid4().hex
            said = (manifest, image.extra, image.stated, image.doubt)
            self._sightings.append(Sighting(file, image.id, path, own_id, *said, key, listed_as))
        # A file that a manifest lists is not taken a second time from its folder.
        self._keep_only(
            lambda sighting: bool(sighting.manifest) or hash(sighting.path) not in listed_paths
        )

    def _keep_only(self, is_kept: Callable[[Sighting], bool]) -> None:
        self.files -= len(self._sightings)
        self._sightings = list(filter(is_kept, self._sightings))
        self.files += len(self._sightings)

    def _drop_repeats(self, entries: list[Entry]) -> None:
        """A file that is reached twice is one image, unless two manifest rows differ about it."""
        at_path: dict[str, list[Entry | Sighting]] = defaultdict(list)
        by_folder = set()
        for entry in entries:
            if self._found_by(entry) == _BY_MANIFEST:
                at_path[entry.path].append(entry)
            elif self._found_by(entry) == _BY_FOLDER:
                by_folder.add(entry.path)
        kept = set()
        for sighting in sorted(self._sightings, key=lambda sighting: not sighting.manifest):
            others = at_path[sighting.path]
            if sighting.manifest:
                is_repeat = any(_adds_nothing(sighting, other) for other in others)
            else:
                is_repeat = bool(others) or sighting.path in by_folder
            if not is_repeat:
                others.append(sighting)
                kept.add(sighting)
        self._keep_only(kept.__contains__)
        # A manifest says more than a folder, so its row takes the entry over.
        for entry in entries:
            if self._found_by(entry) == _BY_FOLDER and at_path.get(entry.path):
                self._unchanged[entry.number] = 0
                self.files -= 1

    def _find_checksums(self, records: Records, entries: list[Entry]) -> None:
        """Read a file before scoring only if it may be one that has been scored already."""
        known = records.parts.checksums(sighting.file_key for sighting in self._sightings)
        known |= {e.file_key: e.checksum for e in entries if e.file_key and e.checksum}
        for sighting in self._sightings:
            sighting.checksum = None if sighting.file.failure else known.get(sighting.file_key)
        unread = [s for s in self._sightings if not s.checksum and s.file.exists]
        if unread and (sizes := records.parts.sizes()):
            if None not in sizes:
                unread = [s for s in unread if s.file.size in sizes or s.file.size is None]
            found = dict(checksums({sighting.file: None for sighting in unread}))
            for sighting in unread:
                sighting.checksum = found[sighting.file]

    def _related_entries(self, records: Records) -> list[Entry]:
        """Those that share a path, a content or an id with a sighting."""
        sightings = self._sightings
        if not sightings or not records.ledger.next_number:
            return []
        records.database.add_texts("paths", (sighting.path for sighting in sightings))
        records.database.add_texts("contents", (sighting.checksum for sighting in sightings))
        records.database.add_texts("ids", (name for s in sightings for name in (s.id, s.path)))
        return records.ledger.entries(
            f"""path IN (FROM paths) OR checksum IN (FROM contents)
            OR id IN (FROM ids) OR {WITHOUT_COUNTER} IN (FROM ids)"""
        )

    def _match(self, entries: list[Entry]) -> dict[Sighting, Entry]:
        free = [entry for entry in entries if not self._found_by(entry)]
        return match(self._sightings, free, self._whereabouts)

    def _tasks(self, records: Records) -> list[Task]:
        tasks: list[Task] = []
        for sighting, found in self._with_results(records):
            recipes = self._recipes(sighting.stated)
            if lacking := {name: recipes[name] for name in lacking_models(self._settings, found)}:
                work = (sighting.file, sighting.stated, tuple(lacking), tuple(lacking.values()))
                names = (sighting.file_key, sighting.id, sighting.subject)
                tasks.append(Task(len(tasks), *work, *names))
                self._scored.append(sighting)
        return tasks

    def _with_results(
        self, records: Records
    ) -> Iterator[tuple[Sighting, list[list[StoredResult] | None]]]:
        """Each sighting with what the parts have of it, for each of the run's models."""
        for start in range(0, len(self._sightings), _SIGHTINGS_AT_ONCE):
            sightings = self._sightings[start : start + _SIGHTINGS_AT_ONCE]
            keys = list(map(self._keys, sightings))
            results = records.parts.results(chain.from_iterable(keys))
            for sighting, own in zip(sightings, keys, strict=True):
                yield sighting, list(map(results.get, own))

    def _keys(self, sighting: Sighting) -> list[str]:
        content = sighting.checksum or sighting.file_key
        return [result_key(content, recipe) for recipe in self._recipes(sighting.stated).values()]

    def _found_by(self, entry: Entry) -> int:
        return self._unchanged[entry.number] if entry.number < len(self._unchanged) else 0


def _settled_entries(records: Records) -> dict[int, int]:
    """Each entry's number by its `listed_as`, which takes less memory as a number."""
    settled: dict[int, int] = {}
    for chunk in records.ledger.ranges() if records.ledger.next_number else ():
        # A part that the user has removed is scored again.
        rows = records.database.table(
            f"""SELECT listed_as, entry FROM ledger WHERE {chunk} AND listed_as NOTNULL
            GROUP BY ALL HAVING bool_and(part_file IN (FROM parts))"""
        )
        digests = (int(text, 16) for text in rows["listed_as"].to_pylist())
        settled.update(zip(digests, rows["entry"].to_pylist(), strict=True))
    return settled


def _said_of(image: Input, manifest: str | None) -> str:
    own_id = image.id if image.has_own_id else None
    return f"{own_id!r} {manifest!r} {image.extra} {image.doubt} {stated_text(image.stated)}"


def _adds_nothing(sighting: Sighting, other: Entry | Sighting) -> bool:
    return (
        sighting.own_id in (None, other.own_id)
        and sighting.stated in (Stated(), other.stated)
        and sighting.columns.items() <= other.columns.items()
    )
