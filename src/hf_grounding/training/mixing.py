"""The order of the training rows, as a function of the seed alone."""

from collections.abc import Sequence

import numpy as np


class Mixture:
    """An endless stream of row numbers that draws on several sources by weight.

    Rows are numbered through the sources in turn. An epoch is as long as all of them together, and gives each source
    its share, to within a row. Each source is walked in shuffled order, not sampled with replacement.
    Any position can be looked up, so resuming needs no saved state.
    """

    def __init__(self, sizes: Sequence[int], weights: Sequence[float], seed: int) -> None:
        self.sizes, self.seed = list(sizes), seed
        self.epoch_size = sum(sizes)
        self.starts = np.cumsum([0, *sizes[:-1]])
        self.edges = np.cumsum([0, *weights]) / sum(weights)
        self._latest: tuple[int, np.ndarray] | None = None

    def __getitem__(self, position: int) -> int:
        epoch, offset = divmod(position, self.epoch_size)
        if self._latest is None or self._latest[0] != epoch:
            self._latest = epoch, self._epoch(epoch)
        return int(self._latest[1][offset])

    def _epoch(self, epoch: int) -> np.ndarray:
        """Spread the epoch's slots evenly over the shares, at a random phase so that a light source gets its turns."""
        rng = np.random.default_rng([self.seed, epoch])
        slots = (np.arange(self.epoch_size) + rng.random()) / self.epoch_size
        counts = np.histogram(slots, self.edges)[0]
        drawn = np.round(np.diff(self.edges) * epoch * self.epoch_size).astype(int)
        rows = [self._rows(source, drawn[source], drawn[source] + count) for source, count in enumerate(counts)]
        return rng.permutation(np.concatenate(rows))

    def _rows(self, source: int, start: int, stop: int) -> np.ndarray:
        """A stretch of one source's own stream, which is one shuffle of it after another."""
        size = self.sizes[source]
        turns = range(start // size, stop // size + 1)
        shuffles = [np.random.default_rng([self.seed, turn, source + 1]).permutation(size) for turn in turns]
        return self.starts[source] + np.concatenate(shuffles)[start % size :][: stop - start]
