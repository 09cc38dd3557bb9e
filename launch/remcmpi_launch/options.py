"""The commands and their options, written once for both the command line and run files."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple


class Option(NamedTuple):
    name: str  # "--sweeps", or "folder" for a positional argument
    convert: Callable[[str], Any] | None  # None for a switch
    metavar: str
    help: str
    many: bool = False
    required: bool = False

    @property
    def key(self) -> str:
        return self.name.lstrip("-").replace("-", "_")


class Command(NamedTuple):
    help: str
    options: tuple[Option, ...]
    long: bool = False  # runs on ranks, and checkpoints on a signal


def seconds(text: str) -> float:
    """A duration.

    >>> seconds("90"), seconds("10m"), seconds("1h30m"), seconds("2:00:00")
    (90.0, 600.0, 5400.0, 7200.0)
    """
    number = r"(\d+(?:\.\d+)?)"
    match = re.fullmatch(rf"(?:{number}d)?(?:{number}h)?(?:{number}m(?:in)?)?(?:{number}s?)?", text.lower())
    match = match or re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", text)
    value = match and sum(
        float(part or 0) * unit for part, unit in zip(match.groups(), (86400, 3600, 60, 1), strict=True)
    )
    if not value:
        raise ValueError("a time such as 90s, 10m, 1h30m or 2:00:00")
    return value


def whole(text: str) -> int:
    if not re.fullmatch(r"\d{1,19}", text):
        raise ValueError("a whole number")
    return int(text)


def count(text: str) -> int:
    if not re.fullmatch(r"\d{1,9}", text) or int(text) < 1:
        raise ValueError("a whole number above zero")
    return int(text)


def number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError("a number") from None


def weight(text: str) -> str | float:
    try:
        return text if text in ("gibbs", "marginal") else float(text)
    except ValueError:
        raise ValueError("gibbs, marginal or a number") from None


def kinds(text: str) -> list[str]:
    return [kind.strip().lower() for kind in text.split(",")]


def prior(text: str) -> str:
    if text != "repulsion":
        raise ValueError("repulsion, the only prior so far")
    return text


_FOLDER = Option("folder", Path, "DIR", "the run's folder", required=True)
_JSON = Option("--json", None, "", "print JSON alone")
_RANKS = Option("--ranks", count, "N", "MPI ranks to start (default: the cores that it may use)")
_SEED = Option("--seed", whole, "N", "default: a random one, which the run records")
_DATA = (
    Option(
        "inputs", Path, "INPUT", "XPLOR/CNS restraint files, or a .toml run file", many=True, required=True
    ),
    Option("--sequence", Path, "FILE", "FASTA, PDB or mmCIF; coordinates are not used"),
    Option("--use", kinds, "KINDS", "the kinds of data to use, of noe,hbond (default: both)"),
    Option("--unambiguous", None, "", "drop distances in which a selection spans several residues"),
    Option("--prior", prior, "NAME", "repulsion: the quartic repulsion alone (the default)"),
)
_GOALS = (
    _RANKS,
    Option("--sweeps", whole, "N", "the run's total after warm-up (default: until it has converged)"),
    Option("--ess", count, "N", "the effective sample size that convergence needs (default: 200)"),
    Option("--time", seconds, "10m", "stop after this long, with a checkpoint"),
)

COMMANDS = {
    "demo": Command(
        "fold a small protein from simulated NOEs, and compare with the answer",
        (Option("--out", Path, "DIR", "default: remcmpi-demo"), _RANKS, _SEED),
        long=True,
    ),
    "check": Command(
        "read the inputs, and say what would be used",
        (
            *_DATA,
            Option("--structure", Path, "FILE", "give each data set's n/chi2 on this file's first model"),
            _JSON,
        ),
    ),
    "run": Command(
        "sample the posterior of a structure and of its data's weights",
        (
            *_DATA,
            Option("--out", Path, "DIR", "a folder for the run", required=True),
            *_GOALS,
            _SEED,
            Option("--replicas", count, "N", "of all ladders together; switches their growth off"),
            Option("--ladders", count, "N", "independent ladders, at least 4"),
            Option("--warmup", whole, "N", "sweeps in a round of warm-up; switches growth off"),
            Option(
                "--hottest", number, "BETA", "the likelihood's power on the last rung; 0 gives the evidence"
            ),
            Option(
                "--weights",
                weight,
                "gibbs|marginal|NUMBER",
                "sample them (the default), integrate them out or fix them",
            ),
            Option("--store", str, "zarr|hdf5", "default: zarr"),
            Option("--keep-hot", None, "", "store the hot rungs' torsions too"),
            Option("--resume", None, "", "if --out already holds this run, go on with it"),
        ),
        long=True,
    ),
    "resume": Command("go on with a run, or extend a finished one", (_FOLDER, *_GOALS), long=True),
    "status": Command("say how far a run has come", (_FOLDER, _JSON)),
    "summary": Command("convergence, weights and spread", (_FOLDER, _JSON)),
    "export": Command(
        "write posterior draws as PDB or mmCIF",
        (
            _FOLDER,
            Option("file", Path, "FILE", "the format follows its suffix, .pdb or .cif", required=True),
            Option("--models", count, "N", "default: 20"),
        ),
    ),
}
