"""Write a stack of simulated particles and its STAR file. Under mpiexec every rank calls this."""

import math
import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import fields, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from remcmpi.cryoem.conformers import read_conformers
from remcmpi.cryoem.imaging import Ranges, Scene, images
from remcmpi.cryoem.optics import Floats, Optics, Values
from remcmpi.cryoem.particle_writing import write_particles
from remcmpi.cryoem.projection import check_box
from remcmpi.errors import InputError
from remcmpi.formats.mrc import writing_stack
from remcmpi.runs.jobs import as_job, chosen_seed, stop_together
from remcmpi.sampler.ranks import world

# A stack comes from one microscope. With ranges for these, every particle would need an optics group of its own.
_MICROSCOPE = Ranges(aberration=(2.7, 2.7), amplitude_contrast=(0.1, 0.1))
_BLOCK_PIXELS = 2**20  # from one random stream, whichever rank draws it
_MOST_PIXELS = 2048


class _Recipe(NamedTuple):
    conformers: Floats  # (M, beads, 3)
    populations: Values  # (M,)
    ranges: Ranges
    particles: int
    pixels: int
    pixel_size: float
    seed: int


def chosen_ranges(options: dict[str, Any], base: Ranges = Ranges()) -> Ranges:  # noqa: B008
    """Pop the fields of `Ranges` from `options`. One number fixes a quantity, and None leaves it as in `base`.

    >>> options = {"snr": [0.1, 1], "voltage": 200, "pixels": 64}
    >>> ranges = chosen_ranges(options)
    >>> ranges.snr, ranges.voltage, options
    ((0.1, 1.0), (200.0, 200.0), {'pixels': 64})
    """
    chosen: dict[str, Any] = {}
    for name in (field.name for field in fields(Ranges)):
        if (value := options.pop(name, None)) is not None:
            chosen[name] = (value, value) if isinstance(value, Real) and name != "shift" else value
    return replace(base, **chosen)


def simulate_particles(
    inputs: str | Path | Sequence[str | Path],
    out: str | Path,
    count: int = 1000,
    *,
    invert: bool = False,
    poses: bool = False,
    progress: Callable[[int, int], None] | None = None,
    announce: Callable[[list[str]], None] | None = None,
    **options: Any,
) -> Path:
    """Write `count` images of the conformers in `inputs`, and return the path of their STAR file.

    `out` names the .star or the .mrcs file, or a folder for both. The options are `populations`, a weight by conformer
    index; `pixels` and `pixel_size`; `topology` and `models`; `seed`; and the fields of `Ranges`. Protein is bright,
    unless `invert`. Only with `poses` does the table give away the rotations, the shifts and the B-factors.
    A signal raises `Interrupted`, and leaves nothing written.
    """
    ranks, (star, stack) = world(), _paths(Path(out))
    with as_job() as signalled, ExitStack() as files:
        recipe, notes = ranks.on_root(lambda: _checked(inputs, count, **options))
        append = ranks.agree(lambda: _open(star, stack, recipe, files) if ranks.root else None)
        if announce and ranks.root:
            announce(notes)
        scenes, done = [], 0
        for scene, batch in _blocks(recipe, signalled):
            assert append
            append(-batch if invert else batch)
            scenes.append(scene)
            done += len(batch)
            if progress:
                progress(done, count)
        ranks.on_root(lambda: _write_table(star, stack, recipe, scenes, poses))
    return ranks.on_root(lambda: star)  # the others wait for the stack to appear


def _paths(out: Path) -> tuple[Path, Path]:
    if (suffix := out.suffix.lower()) in (".mrc", ".cs", ".csv"):
        raise InputError("--out must be a .star or .mrcs file, or a folder", out)
    if suffix not in (".star", ".mrcs"):
        return out / "particles.star", out / "particles.mrcs"
    return (out, out.with_suffix(".mrcs")) if suffix == ".star" else (out.with_suffix(".star"), out)


def _checked(
    inputs: str | Path | Sequence[str | Path],
    count: int,
    populations: Mapping[int, float] | None = None,
    pixels: int = 64,
    pixel_size: float = 3.0,
    topology: str | Path | None = None,
    models: int | None = None,
    seed: int | None = None,
    **options: Any,
) -> tuple[_Recipe, list[str]]:
    """With sentences for the user."""
    ranges, seed = chosen_ranges(options, _MICROSCOPE), chosen_seed(seed)
    if options:
        raise InputError(f"a simulation has no option {min(options)!r}")
    if not (isinstance(count, Integral) and count > 0):
        raise InputError(f"count must be a whole number above zero, not {count}")
    if not (isinstance(pixels, Integral) and pixels <= _MOST_PIXELS):
        raise InputError(f"pixels must be a whole number of at most {_MOST_PIXELS}, not {pixels}")
    check_box(pixels, pixel_size)
    points, _, notes = read_conformers(inputs, topology, models, least=1)
    if (span := 2 * float(np.linalg.norm(points, axis=2).max())) > pixels * pixel_size:
        notes.append(f"The conformers sweep out {span:.0f} A, more than the box's {pixels * pixel_size:g} A.")
    what = f"{count:,} image{'s' * (count > 1)} of {len(points)} conformer{'s' * (len(points) > 1)}"
    notes.append(f"Simulating {what}, in {pixels} pixels of {pixel_size:g} A, with seed {seed}.")
    return _Recipe(points, _shares(populations, len(points)), ranges, count, pixels, pixel_size, seed), notes


def _shares(populations: Mapping[int, float] | None, conformers: int) -> Values:
    weights = np.full(conformers, float(populations is None))
    for index, weight in (populations or {}).items():
        if not (isinstance(index, Integral) and 0 <= index < conformers):
            raise InputError(f"--populations names conformer {index}, but they run from 0 to {conformers - 1}")
        weights[index] = weight
    if not (weights.min() >= 0 and 0 < weights.sum() < math.inf):
        raise InputError("--populations must be finite and at least 0, and not all 0")
    return weights / weights.sum()


def _open(star: Path, stack: Path, recipe: _Recipe, files: ExitStack) -> Callable[[Floats], None]:
    for path in filter(os.path.lexists, (star, stack)):
        raise InputError("already exists; remove it, or choose another --out", path)
    try:
        if not (folder := stack.parent).is_dir():
            folder.mkdir(parents=True)
            files.callback(_remove_if_empty, folder)
    except OSError as error:
        raise InputError(f"cannot be made a folder: {error.strerror}", folder) from None
    if (size := 4 * recipe.particles * recipe.pixels**2) > (free := shutil.disk_usage(folder).free):
        raise InputError(f"would take {size / 1e9:,.1f} GB, and only {free / 1e9:,.1f} GB are free", stack)
    return files.enter_context(writing_stack(stack, recipe.pixels, recipe.pixel_size))


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _blocks(recipe: _Recipe, signalled: Callable[[], bool]) -> Iterator[tuple[Scene, Floats]]:
    """Every rank simulates its turn's block. Rank 0 gets them all, in order, and the others none."""
    ranks, size = world(), max(1, _BLOCK_PIXELS // recipe.pixels**2)
    for first in range(0, recipe.particles, size * ranks.size):
        start = first + size * ranks.rank
        block = _block(recipe, start, min(size, recipe.particles - start)) if start < recipe.particles else None
        yield from filter(None, ranks.collect(block))
        stop_together(signalled())


def _block(recipe: _Recipe, start: int, count: int) -> tuple[Scene, Floats]:
    rng = np.random.default_rng(np.random.SeedSequence(recipe.seed, spawn_key=(start,)))
    scene = recipe.ranges.draw(rng.choice(len(recipe.populations), count, p=recipe.populations), rng)
    return scene, images(recipe.conformers, scene, recipe.pixels, recipe.pixel_size, rng)


def _write_table(star: Path, stack: Path, recipe: _Recipe, scenes: Sequence[Scene], poses: bool) -> None:
    conformer, rotation, shift, _, snr = map(np.concatenate, zip(*(scene[:5] for scene in scenes), strict=True))
    optics = Optics(*map(np.concatenate, zip(*(scene.optics for scene in scenes), strict=True)))
    if not poses:  # no experiment would know them
        optics = optics._replace(b_factor=np.zeros(recipe.particles))
    rotations, shifts = (rotation, shift) if poses else (None, None)
    truth = {"remcmpiTrueConformer": conformer, "remcmpiTrueSnr": snr}
    write_particles(star, stack.name, recipe.pixels, recipe.pixel_size, optics, rotations, shifts, truth)
