"""What every runtime does: it takes arrays and gives arrays."""

from abc import ABC, abstractmethod

import numpy as np

from rnfl_ray.methods.base import Arrays


class Runtime(ABC):
    """A model's network with its read-out, ready to run."""

    batch_size: int
    """The most images that are run at once."""

    def __call__(self, images: np.ndarray) -> Arrays:
        """Predict any number of prepared images.

        `images` is uint8, (batch, rows, columns[, channels]). Each output has the batch first.
        """
        starts = range(0, len(images), self.batch_size)
        parts = [self._run(images[start : start + self.batch_size]) for start in starts]
        names = parts[0] if parts else ()
        return {name: np.concatenate([part[name] for part in parts]) for name in names}

    @abstractmethod
    def _run(self, images: np.ndarray) -> Arrays:
        """Predict a batch of at most `batch_size` images."""
