"""A user's particles as batches that are ready for the network."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from remcmpi.cryoem.imaging import Spectra
from remcmpi.cryoem.optics import Floats
from remcmpi.cryoem.particles import Particles
from remcmpi.cryoem.preparing import Disc, Lens
from remcmpi.errors import InputError

_BATCH, _BATCH_PIXELS = 256, 2**22
_FEWEST = 50  # particles of an optics group that has a noise spectrum of its own


class Batches:
    """The rows of a batch share their box, their pixel size and their noise."""

    def __init__(self, particles: Particles, disc: Disc) -> None:
        self.particles, self._stacks = particles, particles.open()
        if not (particles.pixel_sizes > 0).all():
            raise InputError("neither it nor its stacks give a pixel size; give --pixel-size", particles.path)
        own = np.where(np.bincount(particles.groups)[particles.groups] < _FEWEST, -1, particles.groups)
        self._sizes = particles.pixel_sizes.round(3)
        members = np.unique(np.column_stack([self._stacks.boxes, self._sizes, own]), axis=0, return_inverse=True)[1]
        self._members = members.ravel()
        self._groups = np.split(np.argsort(self._members, kind="stable"), np.cumsum(np.bincount(self._members))[:-1])
        self._lens, self._whitening = cache(partial(Lens, disc)), cache(self._new_whitening)
        for rows in self._groups:
            disc.check(self._stacks.boxes[rows[0]], self._sizes[rows[0]], particles.path)

    def __iter__(self) -> Iterator[np.ndarray]:
        for rows in self._groups:
            yield from self.split(rows)

    def split(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """Any rows as batches."""
        for group in np.unique(self._members[rows]):
            own = rows[self._members[rows] == group]
            yield from np.array_split(own, -(-len(own) // self._size(own)))

    def lens(self, rows: np.ndarray) -> Lens:
        return self._lens(int(self._stacks.boxes[rows[0]]), float(self._sizes[rows[0]]))

    def whitening(self, rows: np.ndarray) -> Floats | None:
        return self._whitening(int(self._members[rows[0]]))

    def spectra(self, rows: np.ndarray) -> Spectra:
        return self.lens(rows).spectra(self._stacks.read(rows), self.whitening(rows), self.particles.origins[rows])

    def features(self, rows: np.ndarray) -> Floats:
        optics = self.particles.optics and self.particles.optics.take(rows)
        return self.lens(rows).features(self.spectra(rows), optics, self.particles.phase_flipped)

    def _size(self, rows: np.ndarray) -> int:
        return int(np.clip(_BATCH_PIXELS // self._stacks.boxes[rows[0]] ** 2, 1, _BATCH))

    def _new_whitening(self, group: int) -> Floats | None:
        rows = self._groups[group]
        return self.lens(rows).whitening(self._stacks.read(spread(rows, self._size(rows))))


def spread(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[:: -(-len(rows) // most)]
