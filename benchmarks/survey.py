"""CPU seconds of the commands and the main functions, on small and large inputs that nothing was tuned to.

    python benchmarks/survey.py [PART ...] [--keep FOLDER]

The parts are proteins, runs, formats, draws, traces and particles. A command's time includes its start-up,
and any compiling if numba's cache is empty.
"""

import argparse
import os
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import common

common.on_one_core()
common.need_ubiquitin()

import numpy as np
from jobs import remcmpi
from tandems import USUAL, write_tandem

from remcmpi import check_data, sample
from remcmpi.cryoem.particles import read_particles
from remcmpi.formats.relion_writing import add_columns, write_star
from remcmpi.formats.traces import read_trace
from remcmpi.formats.xplor_syntax import parse_selection
from remcmpi.sampler.posterior import Posterior
from remcmpi.structure.determination import prepare
from remcmpi.structure.minimising import hybrid_energy, minimise
from remcmpi.structure.protein import protein_model

SIZES = (20, USUAL), (76, USUAL), (76, 10 * USUAL), (250, USUAL), (750, USUAL)  # residues, and NOEs for each
STEEPEST = 1.5  # an atom's share of a step at 750 residues, over that at 76
SWEEPS, FRAMES, PARTICLES = 20_000, 2_000_000, 1_000_000
CRYO = common.SHARED / "data" / "cryoem"
DEPOSITED = "1d3z/1D3Z.mr 1d3z/1D3Z.pdb", "1d3z/1D3Z_mr.str.gz", "2loj/2loj_docr.nef", "2kcu/2kcu.nef"
ALONE = "--ranks", 1, "--seed", 1
EXPORTS = ".pdb", ".nc", ".cif", ".dcd", ".xtc", ".nef", ".csv"


def timed(work, *arguments, **keywords):
    """The CPU seconds, children included, and the result."""
    parse_selection.cache_clear()
    start = sum(os.times()[2:4]) + time.process_time()
    result = work(*arguments, **keywords)
    return sum(os.times()[2:4]) + time.process_time() - start, result


def command(*words):
    return timed(remcmpi, *words, timeout=900)[0]


def row(title, *cells):
    print(f"{title:32}", *(f"{cell:11.2f}" if isinstance(cell, float) else f"{cell:>11}" for cell in cells), flush=True)


def tandem_in(folder, residues, each=USUAL):
    own = folder / f"{residues}-{each}"
    return own if own.exists() else write_tandem(own, residues, each)


def step_seconds(model, start, sweeps):
    """Of a gradient in sampling: with the metric, the jumps and the neighbour search."""
    model, marks = replace(model, strategy=replace(model.strategy, anneal=lambda *_: start, tries=1)), []

    def mark(progress):
        if not progress.status.ending:  # between sweeps, so that opening and saving the run do not count
            marks.append((progress.done, time.process_time()))

    with TemporaryDirectory() as out:
        before = sample(model, out, seed=1, replicas=4, warmup=24, sweeps=1).store.progress["gradients"]
        after = sample(model, out, resume=True, sweeps=1 + sweeps, progress=mark).store.progress["gradients"]
    done, seconds = np.subtract(marks[-1], marks[0])
    return seconds / done * sweeps / (after - before)


def proteins(folder):
    row("Residues, NOEs", "check", "read, fit", "model", "refine", "minimise", "us a step", "ns an atom")
    by_atom = {}
    for residues, each in SIZES[0], *SIZES:  # the first only loads the compiled code
        own = tandem_in(folder, residues, each)
        files = [own / "x.tbl", own / "x.fasta"]
        reading, (problem, _) = timed(prepare, files, own / "x.pdb", (), {})
        building, posterior = timed(lambda problem=problem: Posterior(protein_model(problem)))
        refining, start = timed(posterior.start, 1)
        target = hybrid_energy(posterior.target, joint=True)
        minimising, _ = timed(minimise, target, posterior.evaluate(start.position).values)
        step = 1e6 * step_seconds(posterior.model, start, sweeps=20 + 200_000 // (residues * each))
        loaded, by_atom[residues, each] = bool(by_atom), 1e3 * step / len(problem.molecule.names)
        if loaded:
            seconds = command("check", *files), reading, building, refining, minimising
            row(f"{residues}, {residues * each:,}", *seconds, step, by_atom[residues, each])
    ratio = by_atom[750, USUAL] / by_atom[76, USUAL]
    common.target(f"an atom costs {ratio:.2f} times as much at 750 residues as at 76", ratio <= STEEPEST)


def runs(folder):
    row("Residues, 4 replicas, 20 sweeps", "run --start", "summary", "report")
    for residues in 20, 76:  # beyond, it is all refining: eight times the figure of `proteins`
        own = tandem_in(folder, residues)
        words = "run", own / "x.nef", "--start", own / "x.pdb", "--replicas", 4, "--warmup", 10, "--sweeps", 10, *ALONE
        with TemporaryDirectory() as out:
            row(f"{residues}", command(*words, "--out", out), command("summary", out), command("report", out))


def formats(folder):
    row("check_data", "XPLOR", "NEF", "CYANA", "CSV")
    for residues, each in SIZES[1], SIZES[2], SIZES[-1]:
        own = tandem_in(folder, residues, each)
        inputs = ([own / f"x.{suffix}", own / "x.fasta"] for suffix in ("tbl", "nef", "upl", "csv"))
        row(f"{residues} residues, {residues * each:,} NOEs", *(timed(check_data, files)[0] for files in inputs))
    for names in DEPOSITED:
        files = [common.NMR / name for name in names.split()]
        row(files[0].name, timed(check_data, files)[0])


def draws(folder):
    row(f"{SWEEPS:,} sweeps of 4 ladders", "status", "summary", "report", *EXPORTS)
    for store, suffixes in ("zarr", EXPORTS), ("hdf5", EXPORTS[:2]):  # the others read no more of the store than .pdb
        if not (run := folder / store).exists():
            brief = "--warmup", 10, "--sweeps", 100, "--replicas", 4, *ALONE
            remcmpi("run", *common.PAPER_DATA, "--start", common.PAPER_DATA[2], *brief, "--store", store, "--out", run)
            common.lengthen(run, 4 * SWEEPS)
        reading = [command(name, run) for name in ("status", "summary", "report")]
        row(store, *reading, *(command("export", run, run / f"x{suffix}") for suffix in suffixes))


def traces(folder):
    row(f"{FRAMES:,} frames", "simulate", "read_trace")
    for suffix in "txt", "csv", "npy", "h5":
        (file := folder / f"trace.{suffix}").unlink(missing_ok=True)
        simulating = command("smfs", "simulate", "--frames", FRAMES, "--seed", 1, "--out", file)
        row(file.suffix, simulating, timed(read_trace, file)[0])


def particles(folder):
    rng, star, cs = np.random.default_rng(0), folder / "many.star", folder / "many.cs"
    optics = {"rlnOpticsGroup": [1], "rlnVoltage": [300.0], "rlnImagePixelSize": [1.0], "rlnImageSize": [64]}
    table = {"rlnImageName": [f"{k % 500 + 1:06d}@stack{k // 500}.mrcs" for k in range(PARTICLES)]}
    table |= {f"rln{name}": rng.uniform(5e3, 2e4, PARTICLES) for name in ("DefocusU", "DefocusV", "DefocusAngle")}
    with cs.open("wb") as file:
        np.save(file, np.resize(np.load(CRYO / "particles" / "empiar_10076_7.cs"), PARTICLES))
    row(f"{PARTICLES:,} particles", "write", "read", "add columns")
    adding = partial(add_columns, folder / "added.star", star, {"remcmpiConformer": table["rlnDefocusU"]})
    row(".star", timed(write_star, star, optics, table)[0], timed(read_particles, star)[0], timed(adding)[0])
    row(".cs", "", timed(read_particles, cs)[0])
    row("cryo simulate", "64 pixels", "128 pixels")
    for count in 10, 10_000:
        words = "cryo", "simulate", CRYO / "hsp90" / "hsp90_models.pdb", "--count", count, *ALONE
        with TemporaryDirectory() as out:
            row(f"{count:,} images", *(command(*words, "--pixels", n, "--out", f"{out}/{n}") for n in (64, 128)))


PARTS = {part.__name__: part for part in (proteins, runs, formats, draws, traces, particles)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", choices=PARTS, metavar="PART")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="make the inputs here, and use them again")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        (folder := options.keep or Path(scratch)).mkdir(exist_ok=True)
        for name in options.parts or PARTS:
            PARTS[name](folder)
            print()
    common.finish()


if __name__ == "__main__":
    main()
