"""Which rows of an earlier table a new run replaces, and which stay.

Only the columns that identify rows are needed. `image` is a row's id without its `#OD` or `#OS`.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rnfl_ray.sources.names import SEPARATOR


@dataclass(frozen=True)
class Merge:
    kept: np.ndarray
    """For each earlier row, whether it stays."""
    added: np.ndarray
    """For each current row, whether it joins the table."""
    ids: pa.ChunkedArray
    """The id of each current row."""


def one_per_image(current: pa.Table) -> np.ndarray:
    """Which rows stay: those with a model, or else one for the image."""
    images = pc.binary_join_element_wise(current["image"], current["part"].fill_null(""), "\0")
    numbers = pc.index_in(images, images.unique()).to_numpy()
    stays = _valid(current, "model")
    is_first = np.zeros(len(current), bool)
    is_first[np.unique(numbers, return_index=True)[1]] = True
    return stays | (is_first & ~np.isin(numbers, numbers[stays]))


def merge(earlier: pa.Table, current: pa.Table, asked: pa.Table, own_ids: set[str]) -> Merge:
    """`asked` has a row for each image and each model that this run gave it to.

    An earlier row goes if the image is the same and either the model was asked again, or it has
    no model, or the file has changed. An image is the same if it has the same path, the same id
    and content (it was moved), or the same id from a manifest (`own_ids`).
    """
    own = pa.array(own_ids, pa.string())
    earlier = earlier.append_column("image", _without_part(earlier))
    has_own_id = _is_in(earlier["image"], own)

    def same_image(among: pa.Table, *also: str) -> np.ndarray:
        return (
            _matches(earlier, among, "path", *also)
            | (_matches(earlier, among, "image", *also) & has_own_id)
            | _matches(earlier, among, "image", "checksum", *also)
        )

    was_read = current.filter(_valid(current, "checksum"))
    changed = same_image(was_read) & ~same_image(was_read, "checksum")
    goes = (
        same_image(asked, "model")
        | (changed & _valid(earlier, "checksum"))
        | (same_image(current) & ~_valid(earlier, "model"))
        | _is_in(earlier["path"], _archives(current))  # The row of an archive that is now mended.
    )
    kept = earlier.filter(~goes)

    # A row without a model adds nothing to another model's row for the same content.
    modelled = kept.filter(_valid(kept, "model"))
    known = _matches(current, modelled, "path", "checksum")
    known |= _matches(current, modelled, "image", "checksum")
    added = _valid(current, "model") | ~known

    # Another folder may have a file of the same name. The newcomer then goes by its whole path.
    others = kept.filter(~_matches(kept, current, "path") & ~_matches(kept, current, "checksum"))
    taken = _matches(current, others, "image") | _matches(current, kept, "image", "model")
    taken &= ~_is_in(current["image"], own)
    images = pc.if_else(pa.array(taken), current["path"], current["image"])
    ids = pc.coalesce(pc.binary_join_element_wise(images, current["part"], "#"), images)
    return Merge(~goes, added, ids)


def _without_part(rows: pa.Table) -> pa.ChunkedArray:
    cut = pc.replace_substring_regex(rows["id"], "#[^#]*$", "")
    return pc.if_else(rows["part"].is_valid(), cut, rows["id"])


def _archives(rows: pa.Table) -> pa.Array:
    """The archives that these rows' files are in."""
    members = rows["path"].filter(pc.match_substring(rows["path"], SEPARATOR))
    return pc.replace_substring_regex(members, f"(?s){SEPARATOR}.*", "").unique()


def _matches(rows: pa.Table, among: pa.Table, *columns: str) -> np.ndarray:
    """For each row, whether one `among` the others has its values. A null equals nothing."""
    return _is_in(_joined(rows, *columns), _joined(among, *columns))


def _joined(rows: pa.Table, *columns: str) -> pa.ChunkedArray:
    return pc.binary_join_element_wise(*(rows[name] for name in columns), "\0")


def _is_in(values: pa.ChunkedArray, among: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return pc.is_in(values, among, skip_nulls=True).to_numpy().astype(bool)


def _valid(rows: pa.Table, column: str) -> np.ndarray:
    return rows[column].is_valid().to_numpy().astype(bool)
