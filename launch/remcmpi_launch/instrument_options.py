"""The commands of the instruments whose posteriors are learnt from simulations, and their options."""

from pathlib import Path

from remcmpi_launch.vocabulary import (
    OUT,
    RANKS,
    RESUME,
    SEED,
    Command,
    Option,
    count,
    number,
    pair,
    populations,
    seconds,
    whole,
)

INSTRUMENTS = {
    "smfs": "free-energy profiles from force-spectroscopy traces",
    "cryo": "each particle's conformation in cryo-EM images",
}

_TRACES = Option(
    "inputs",
    Path,
    "TRACE",
    "text, CSV, .npy or HDF5 files, to be pooled; or a .toml run file",
    many=True,
    required=True,
)
_READING = (
    Option("--column", str, "NAME|N", "the trace's column or HDF5 path, where that is not clear"),
    Option("--unit", str, "nm|um|m|A", "of the traces (default: as the files say)"),
    Option("--temperature", number, "K", "to give the results in pN and nm too"),
    Option("--force", number, "PN", "the constant force, to give the profile at zero force too"),
)
_BUDGET = Option("--time", seconds, "10m", "the whole budget, over all jobs (default: 10m)")
_PRINTED_SEED = Option("--seed", whole, "N", "default: a random one, which is printed")
_CONFORMERS = (
    Option(
        "inputs",
        Path,
        "MODELS",
        "the conformers in order: PDB, mmCIF, trajectory or .npy files, or a run's folder; or a .toml run file",
        many=True,
        required=True,
    ),
    Option("--topology", Path, "FILE", "the atoms of a trajectory"),
    Option("--models", count, "N", "take so many conformers, evenly spaced"),
)
_IMAGING = (
    Option("--pixels", count, "N", "the box (default: 64)"),
    Option("--pixel-size", number, "A", "default: 3"),
    Option("--snr", pair, "LO HI", "the signal's variance over the noise's (default: 0.03 1)"),
    Option("--defocus", pair, "LO HI", "in micrometres (default: 0.5 2)"),
    Option("--shift", number, "A", "how far a particle may lie off centre, in x and in y (default: 6)"),
    Option("--width", pair, "LO HI", "a bead's standard deviation, in A (default: 1.5 4.5)"),
    Option("--b-factor", pair, "LO HI", "in square A (default: 0 100)"),
    Option("--voltage", number, "KV", "default: 300"),
    Option("--aberration", number, "MM", "spherical (default: 0 to 2.7 to train, and 2.7 to simulate)"),
    Option("--amplitude-contrast", number, "F", "default: 0.07 to 0.1 to train, and 0.1 to simulate"),
)

INSTRUMENT_COMMANDS = {
    "smfs fit": Command(
        "infer the free-energy profile, the linker's stiffness and the diffusion from traces",
        (
            _TRACES,
            Option("--rate", number, "HZ", "frames a second (default: from the time column)"),
            OUT,
            *_READING,
            Option("--knots", count, "N", "of the profile's spline (default: 15)"),
            Option("--simulations", count, "N", "it ends once these are used (default: 120000)"),
            Option("--rounds", count, "N", "each closes in on the traces (default: 3)"),
            _BUDGET,
            SEED,
            RANKS,
            RESUME,
        ),
        long=True,
        method="smfs",
        neural=True,
    ),
    "smfs infer": Command(
        "apply a fit's estimator to further traces, in seconds",
        (
            Option("estimator", Path, "DIR", "a folder of `smfs fit`", required=True),
            _TRACES,
            Option("--rate", number, "HZ", "frames a second (default: from the time column, or else the fit's)"),
            OUT,
            *_READING,
            SEED,
        ),
        neural=True,
    ),
    "smfs simulate": Command(
        "make a trace of a two-state molecule, of a given profile, or of a draw from a fit",
        (
            Option("--out", Path, "FILE", "a new .txt, .csv, .npy or .h5 file", required=True),
            Option("--frames", count, "N", "default: 200000"),
            Option("--rate", number, "HZ", "frames a second (default: 10000, or the fit's)"),
            Option("--barrier", number, "KT", "between two states, before any tilt (default: 4)"),
            Option("--distance", number, "NM", "between their wells (default: 10)"),
            Option("--tilt", number, "KT", "raises the longer state (default: 0)"),
            Option("--profile", Path, "FILE", "instead of two states: columns of x, and of G in kT"),
            Option("--fit", Path, "DIR", "instead of two states: a draw from this fit's posterior"),
            Option("--stiffness", number, "K", "the linker's, in kT per unit squared (default: 32 / distance^2)"),
            Option("--molecule-diffusion", number, "D", "in units squared a second (default: 0.4 rate / stiffness)"),
            Option("--probe-diffusion", number, "D", "likewise (default: 0.2 rate / stiffness)"),
            _PRINTED_SEED,
        ),
    ),
    "cryo train": Command(
        "train an estimator that tells these conformers apart in single images",
        (
            *_CONFORMERS,
            OUT,
            Option("--particles", Path, "TABLE", "take the optics and the defocus range from this .star or .cs file"),
            *_IMAGING,
            Option("--images", count, "N", "it ends once these are used (default: as many as the time allows)"),
            _BUDGET,
            SEED,
            RANKS,
            RESUME,
        ),
        long=True,
        method="cryo",
        neural=True,
    ),
    "cryo infer": Command(
        "give each particle a posterior over the conformers, and infer their populations",
        (
            Option("estimator", Path, "DIR", "a folder of `cryo train`", required=True),
            Option("particles", Path, "PARTICLES", "a .star, .cs, .mrcs or .mrc file", required=True),
            Option("--out", Path, "FILE", "a .csv or .star file, with a row for each particle", required=True),
            Option("--pixel-size", number, "A", "default: the table's, or else the header's"),
            Option("--stacks", Path, "DIR", "look here first for the table's stacks"),
            Option("--contrast", str, "bright|dark", "of the protein in the images"),
            SEED,
            RANKS,
        ),
        neural=True,
    ),
    "cryo simulate": Command(
        "make a stack of particle images, and its STAR file",
        (
            *_CONFORMERS,
            Option("--out", Path, "FILE|DIR", "the .star or the .mrcs file, or a folder for both", required=True),
            Option("--count", count, "N", "images (default: 1000)"),
            Option("--populations", populations, "3:0.7,16:0.3", "shares of conformers, from 0 (default: all equal)"),
            *_IMAGING,
            Option("--invert", None, "", "make protein dark"),
            Option("--poses", None, "", "write the true rotations, shifts and B-factors too"),
            _PRINTED_SEED,
            RANKS,
        ),
    ),
}
