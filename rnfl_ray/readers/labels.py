"""True boundaries, from a boundary file or a mask."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rnfl_ray.core.errors import ImageError, UsageError
from rnfl_ray.core.scan import Boundaries
from rnfl_ray.readers.pictures import decode_image
from rnfl_ray.sources.manifests.columns import LABEL_FILES
from rnfl_ray.sources.manifests.label_links import label_location
from rnfl_ray.sources.manifests.spelling import parse_number
from rnfl_ray.sources.manifests.text_tables import read_table
from rnfl_ray.sources.names import shown
from rnfl_ray.sources.stored import read_bytes


def label_file(row: Mapping[str, Any]) -> str | None:
    """The column that names a row's label file, if one does."""
    return next((name for name in LABEL_FILES if isinstance(row.get(name), str)), None)


def read_label(
    row: Mapping[str, Any], manifest: str, columns: int, rows: int | None = None
) -> Boundaries | None:
    """Read the label that a manifest row names, for a scan of this size."""
    kind = label_file(row)
    if kind is None:
        return None
    location = label_location(manifest, row[kind])
    lines = _read_mask(location, rows) if kind == "true_mask" else _read_boundaries(location)
    if len(lines.ilm_row) != columns:
        raise UsageError(
            f"{shown(location)} covers {len(lines.ilm_row)} columns and its scan has {columns}. "
            "Give the label of the image as it is stored."
        )
    return lines


def _read_boundaries(location: str) -> Boundaries:
    table = read_table(location, required="ilm_row")
    try:
        ilm, rnfl = (
            np.array([parse_number(cell) for cell in table.column(name)], float)
            for name in ("ilm_row", "rnfl_row")
        )
    except ValueError as error:
        raise UsageError(
            f"{shown(location)} needs numbers in ilm_row and rnfl_row: {error}"
        ) from None
    lines = Boundaries.bridged(ilm, rnfl)
    if lines is None:
        raise UsageError(
            f"{shown(location)} has no boundary in too many columns. Complete the label."
        )
    if np.median(lines.rnfl_row - lines.ilm_row) < 0:
        raise UsageError(
            f"{shown(location)} has rnfl_row above ilm_row. Row 0 is the top: swap them."
        )
    return lines


def _read_mask(location: str, rows: int | None) -> Boundaries:
    try:
        mask = np.atleast_3d(decode_image(read_bytes(location))).max(axis=2) > 0
    except ImageError as error:
        raise UsageError(f"{shown(location)}: {error}") from None
    if rows not in (None, len(mask)):
        raise UsageError(
            f"{shown(location)} has {len(mask)} rows and its scan has {rows}. Resize neither."
        )
    present = mask.max(axis=0)
    if not present.any() or mask[[0, -1]].mean() > 0.25:
        raise UsageError(
            f"{shown(location)} is no RNFL mask. Make the RNFL non-zero and all else zero."
        )
    # Where the layer is absent its thickness is zero, at the level of its neighbours.
    columns = np.arange(len(present))
    ilm = np.interp(columns, columns[present], mask.argmax(axis=0)[present] - 0.5)
    return Boundaries(ilm, ilm + mask.sum(axis=0))
