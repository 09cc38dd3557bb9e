"""What commands and options are, and the kinds of value that options take. A ValueError says what was expected."""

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
    long: bool = False  # checkpoints on a signal, so that it can be queued
    method: str | None = None  # of the folder that it makes, unless it samples
    neural: bool = False  # needs the sbi extra

    @property
    def parallel(self) -> bool:
        return RANKS in self.options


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


def minimised_weight(text: str) -> str | float:
    try:
        return text if text in ("joint", "marginal") else float(text)
    except ValueError:
        raise ValueError("joint, marginal or a number") from None


def grid(text: str) -> list[float]:
    try:
        return list(map(float, text.split(",")))
    except ValueError:
        raise ValueError("numbers with commas, such as 10,30,100") from None


def pair(text: str) -> list[float]:
    """A range, which one number pins.

    >>> pair("0.03,1"), pair("0.1")
    ([0.03, 1.0], [0.1, 0.1])
    """
    try:
        low, high = map(float, text.split(",") if "," in text else (text, text))
    except ValueError:
        raise ValueError("one number, or a low and a high one") from None
    return [low, high]


def populations(text: str) -> dict[int, float]:
    try:
        shares = [(whole(index), float(share)) for index, share in (item.split(":") for item in items(text))]
        if len(dict(shares)) == len(shares):
            return dict(shares)
    except ValueError:
        pass
    raise ValueError("conformers with their shares, each once, such as 3:0.7,16:0.3")


def items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]


def on_or_off(text: str) -> bool:
    if text.lower() not in ("on", "off", "true", "false"):
        raise ValueError("on or off")
    return text.lower() in ("on", "true")


def limit(text: str) -> str:
    if re.fullmatch(r"[\d.]+", text):  # minutes to sbatch, but seconds to our other --time
        raise ValueError("a time with its unit, such as 30m, 12h or 2-00:00:00")
    seconds(text)
    return text


def seed_list(text: str) -> list[int]:
    """The seeds of an array, written as for sbatch's --array.

    >>> seed_list("1-3,7%2")
    [1, 2, 3, 7]
    """
    span = r"\d{1,6}(-\d{1,6})?"
    if re.fullmatch(rf"{span}(,{span})*(%[1-9]\d*)?", text):
        ends = [part.split("-") for part in text.partition("%")[0].split(",")]
        spans = [range(int(pair[0]), int(pair[-1]) + 1) for pair in ends]
        if all(spans):
            return sorted({seed for span in spans for seed in span})
    raise ValueError("seeds such as 1-8 or 1,5,9, with %2 after them to run two at a time")


def seeds(text: str) -> str:
    seed_list(text)
    return text


def label(text: str) -> str:
    if not text or not text.isprintable():  # an #SBATCH line has no way to hold a line break
        raise ValueError("one line of printable text")
    return text


def sbatch_option(text: str) -> str:
    if not re.fullmatch(r"(--)?[a-z][a-z0-9-]+(=.*)?", label(text)):
        raise ValueError("a long option of sbatch, such as mem=8G or exclusive")
    return text.removeprefix("--")


RANKS = Option("--ranks", count, "N", "MPI ranks to start (default: the cores that it may use)")
SEED = Option("--seed", whole, "N", "default: a random one, which the run records")
RESUME = Option("--resume", None, "", "if --out already holds this run, go on with it")
OUT = Option("--out", Path, "DIR", "a folder for the run", required=True)
