"""Write a new output from results that are at hand, as training has for its held-out images."""

from collections.abc import Iterable
from itertools import islice

from rnfl_ray.core.schema import Result
from rnfl_ray.results.entries import Entry, TableRow
from rnfl_ray.results.part_writer import new_name, stored_row
from rnfl_ray.results.rewriting import rewrite_tables
from rnfl_ray.results.store import Store
from rnfl_ray.sources.inputs import Input
from rnfl_ray.sources.names import shown

_RESULTS_PER_PART = 64


def write_output(store: Store, scored: Iterable[tuple[Input, Result]]) -> None:
    """Make the table exactly these rows, in this order."""
    store.check_writable()
    prefix, remaining = new_name("given"), iter(scored)
    images: dict[str, tuple[Input, str | None]] = {}
    while block := list(islice(remaining, _RESULTS_PER_PART)):
        rows = []
        for image, result in block:
            key = f"{prefix} {len(images)}"
            images[key] = image, result.row["checksum"]
            rows.append(stored_row(result) | {"result_key": key})
        store.part_writer().write_rows(rows)

    with store.locked() as records:
        ledger, found = records.ledger, records.parts.results(images)
        entries = [
            Entry(
                *(number, image.id, image.file.key, checksum),
                rows=(TableRow(found[key][0], None, ledger.revision + 1),),
                manifest=image.manifest and shown(image.manifest),
                columns=image.extra,
                stated=image.stated,
            )
            for number, (key, (image, checksum)) in enumerate(images.items(), ledger.next_number)
        ]
        ledger.save(entries, range(ledger.next_number), records.check_held)
        rewrite_tables(records)
