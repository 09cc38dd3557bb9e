"""TOML run files: a key for each option, with paths relative to the file."""

import difflib
import re
import tomllib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from remcmpi.errors import InputError
from remcmpi_launch.options import COMMANDS, SUBMIT
from remcmpi_launch.vocabulary import Option

_SLURM = "slurm"


def read_run_file(path: Path, options: Sequence[Option]) -> dict[str, Any]:
    """The values of these options. Other commands' keys are passed over, so one file serves them all."""
    text, table = _load(path)
    known = {_SLURM, *(option.key for command in COMMANDS.values() for option in command.options)}
    if "out" in table and any(option.key == "folder" for option in options):
        table.setdefault("folder", table["out"])
    return _values(table, options, known, path, text)


def read_slurm_table(path: Path) -> dict[str, Any]:
    """The options of `submit`."""
    text, table = _load(path)
    if not isinstance(slurm := table.get(_SLURM, {}), dict):
        raise InputError(f"{_SLURM} must be a table, headed [{_SLURM}]", path, _line_of(_SLURM, text))
    options = {option.key: option for option in SUBMIT.options if option.key != "print"}
    return _values(slurm, list(options.values()), options, path, text, _line_of(_SLURM, text) or 1)


def _load(path: Path) -> tuple[str, dict[str, Any]]:
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        return text, tomllib.loads(text)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", path) from None
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"at line (\d+)", str(error))
        raise InputError(f"not valid TOML: {error}", path, int(line[1]) if line else None) from None


def _values(
    table: Mapping[str, Any],
    options: Sequence[Option],
    known: Collection[str],
    path: Path,
    text: str,
    first_line: int = 1,
) -> dict[str, Any]:
    ours, values = {option.key: option for option in options}, {}
    for name, value in table.items():
        key, line_number = name.replace("-", "_"), _line_of(name, text, first_line)
        if key not in known:
            guess = "".join(f"; did you mean {near}?" for near in difflib.get_close_matches(key.lower(), known, 1))
            raise InputError(f"unknown option {name!r}{guess}", path, line_number)
        try:
            if key in ours:
                values[key] = convert_value(ours[key], value, path.parent)
        except ValueError as error:
            raise InputError(f"{name} must be {error}, not {value!r}", path, line_number) from None
    return values


def convert_value(option: Option, value: Any, base: Path = Path()) -> Any:
    """As if it had been typed on the command line. A ValueError says what was expected."""
    if option.convert is None:
        if not isinstance(value, bool):
            raise ValueError("true or false")
        return value
    items = [str(item) for item in (value if isinstance(value, list | tuple | range) else [value])]
    convert = (lambda text: base / Path(text).expanduser()) if option.convert is Path else option.convert
    return list(map(convert, items)) if option.many else convert(",".join(items))


def _line_of(name: str, text: str, first_line: int = 1) -> int | None:
    lines = enumerate(text.split("\n")[first_line - 1 :], first_line)
    return next((n for n, line in lines if re.match(rf"[ \t\[\"']*{re.escape(name)}\b", line)), None)
