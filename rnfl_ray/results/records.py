"""All that an output has stored, opened for queries."""

from collections.abc import Callable
from dataclasses import dataclass

from rnfl_ray.results.database import Database
from rnfl_ray.results.folder import Folder
from rnfl_ray.results.ledger import Ledger
from rnfl_ray.results.parts import Parts


@dataclass(frozen=True)
class Records:
    folder: Folder
    database: Database
    ledger: Ledger
    parts: Parts
    check_held: Callable[[], None]
    """Raises if this job has lost the lease. Call it just before publishing anything."""
