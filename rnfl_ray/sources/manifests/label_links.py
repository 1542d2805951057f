"""Find the label file that a result row names, though the row lacks the secret of its URL."""

from functools import lru_cache

from rnfl_ray.core.errors import UsageError
from rnfl_ray.core.redaction import lacks_its_query
from rnfl_ray.sources.files import beside
from rnfl_ray.sources.lookups import file_at
from rnfl_ray.sources.manifests.columns import LABEL_FILES, text_without_secrets
from rnfl_ray.sources.manifests.manifest import manifest_table
from rnfl_ray.sources.names import shown


def label_location(manifest: str, cell: str) -> str:
    """A URL's password or signature is in the manifest alone, so it is looked up there."""
    if "://" in cell:
        cell = _links(manifest, file_at(manifest).stamp).get(cell, cell)
    if lacks_its_query(cell):
        raise UsageError(
            f"The label {cell} needs its query, which {shown(manifest)} does not give. "
            "Keep the labels' URLs in a manifest file that needs no password, and score with it."
        )
    return beside(manifest, cell)


@lru_cache(maxsize=4)
def _links(manifest: str, stamp: str) -> dict[str, str]:
    """The manifest's label URLs, by how the results show them."""
    try:
        table = manifest_table(manifest)
    except UsageError:  # The manifest has gone, but a link that needs no secret still works.
        return {}
    columns = [table.column(name) for name in LABEL_FILES if name in table.names]
    links = (cell.strip() for cells in columns for cell in cells if "://" in cell)
    return {text_without_secrets(link): link for link in links}
