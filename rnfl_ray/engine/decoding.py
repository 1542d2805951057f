"""`Steps.prepare`, isolated from the process that asks for it."""

from collections.abc import Sequence

from rnfl_ray.core.errors import ImageError
from rnfl_ray.core.geometry import Stated
from rnfl_ray.engine.isolation import Allowance, Isolated
from rnfl_ray.steps.chain import Steps
from rnfl_ray.steps.opening import unopened
from rnfl_ray.steps.record import Prepared


class Decoder:
    def __init__(self, steps: Steps, allowance: Allowance | None = None) -> None:
        self._prepare = Isolated(steps.without_weights().prepare, allowance)

    def prepare(
        self, data: bytes | ImageError, manifest: Stated, options: Stated, names: Sequence[str] = ()
    ) -> list[Prepared]:
        """A file that could not be read, or that breaks its decoder, gives one failed image."""
        if isinstance(data, ImageError):
            return [Prepared(unopened(manifest, options, data.finding), {})]
        try:
            return self._prepare(data, manifest, options, names)
        except ImageError as error:
            return [Prepared(unopened(manifest, options, error.finding, data), {})]

    def close(self) -> None:
        self._prepare.close()
