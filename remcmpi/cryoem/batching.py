"""A user's particles as batches that are ready for the network."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from remcmpi.cryoem.imaging import Spectra
from remcmpi.cryoem.optics import Floats
from remcmpi.cryoem.particles import Particles
from remcmpi.cryoem.preparing import Disc, Lens
from remcmpi.errors import InputError

_BATCH, _BATCH_PIXELS = 256, 2**22
_FEWEST = 50  # particles of an optics group that has a noise spectrum of its own
_WIDEST = 24  # a box, in radii of the disc


class Batches:
    """The rows of a batch share their box, their pixel size and their noise."""

    def __init__(self, particles: Particles, disc: Disc) -> None:
        self.particles, self._disc, self._stacks = particles, disc, particles.open()
        if not (particles.pixel_sizes > 0).all():
            raise InputError("neither it nor its stacks give a pixel size; give --pixel-size", particles.path)
        own = np.where(np.bincount(particles.groups)[particles.groups] < _FEWEST, -1, particles.groups)
        self._sizes = particles.pixel_sizes.round(3)
        members = np.unique(np.column_stack([self._stacks.boxes, self._sizes, own]), axis=0, return_inverse=True)[1]
        self._members = members.ravel()
        self._groups = np.split(np.argsort(self._members, kind="stable"), np.cumsum(np.bincount(self._members))[:-1])
        self._lens, self._whitening = cache(self._new_lens), cache(self._new_whitening)
        for rows in self._groups:
            self.lens(rows)

    def __iter__(self) -> Iterator[np.ndarray]:
        for rows in self._groups:
            yield from self.split(rows)

    def split(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """Any rows as batches."""
        for group in np.unique(self._members[rows]):
            own = rows[self._members[rows] == group]
            yield from np.array_split(own, -(-len(own) // self._size(own)))

    def lens(self, rows: np.ndarray) -> Lens:
        try:
            return self._lens(int(self._stacks.boxes[rows[0]]), float(self._sizes[rows[0]]))
        except InputError as error:
            raise InputError(str(error), self.particles.path) from None

    def whitening(self, rows: np.ndarray) -> Floats | None:
        return self._whitening(int(self._members[rows[0]]))

    def spectra(self, rows: np.ndarray) -> Spectra:
        return self.lens(rows).spectra(self._stacks.read(rows), self.whitening(rows), self.particles.origins[rows])

    def features(self, rows: np.ndarray) -> Floats:
        optics = self.particles.optics and self.particles.optics.take(rows)
        return self.lens(rows).features(self.spectra(rows), optics, self.particles.phase_flipped)

    def _size(self, rows: np.ndarray) -> int:
        return int(np.clip(_BATCH_PIXELS // self._stacks.boxes[rows[0]] ** 2, 1, _BATCH))

    def _new_lens(self, box: int, pixel_size: float) -> Lens:
        if box * pixel_size > _WIDEST * self._disc.radius:
            raise InputError(
                f"a box of {box} pixels of {pixel_size:g} A is over {_WIDEST // 2} times as wide as the conformers;"
                " check the pixel size, or extract the particles in a smaller box"
            )
        return Lens(self._disc, box, pixel_size)

    def _new_whitening(self, group: int) -> Floats | None:
        rows = self._groups[group]
        return self.lens(rows).whitening(self._stacks.read(spread(rows, self._size(rows))))


def spread(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[:: -(-len(rows) // most)]
