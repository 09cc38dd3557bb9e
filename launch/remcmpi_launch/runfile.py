"""TOML run files: a key for each option, with paths relative to the file."""

import difflib
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from remcmpi.errors import InputError
from remcmpi_launch.options import COMMANDS, Option


def read_run_file(path: Path, options: Sequence[Option]) -> dict[str, Any]:
    """The values of these options. Keys of other commands are passed over, so one file serves `check` and `run`."""
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        table = tomllib.loads(text)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", path) from None
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"at line (\d+)", str(error))
        raise InputError(f"not valid TOML: {error}", path, int(line[1]) if line else None) from None
    known = {option.key for command in COMMANDS.values() for option in command.options}
    ours, values = {option.key: option for option in options}, {}
    for name, value in table.items():
        key, line_number = name.replace("-", "_"), _line_of(name, text)
        if key not in known:
            guess = "".join(
                f"; did you mean {near}?" for near in difflib.get_close_matches(key.lower(), known, 1)
            )
            raise InputError(f"unknown option {name!r}{guess}", path, line_number)
        try:
            if key in ours:
                values[key] = _convert(ours[key], value, path.parent)
        except ValueError as error:
            raise InputError(f"{name} must be {error}, not {value!r}", path, line_number) from None
    if "out" in table and "folder" in ours:
        values.setdefault("folder", _convert(ours["folder"], table["out"], path.parent))
    return values


def _convert(option: Option, value: Any, base: Path) -> Any:
    if option.convert is None:
        if not isinstance(value, bool):
            raise ValueError("true or false")
        return value
    items = [str(item) for item in (value if isinstance(value, list) else [value])]
    convert = (lambda text: base / Path(text).expanduser()) if option.convert is Path else option.convert
    return list(map(convert, items)) if option.many else convert(",".join(items))


def _line_of(name: str, text: str) -> int | None:
    match = re.search(rf"^[ \t\[\"']*{re.escape(name)}\b", text, re.MULTILINE)
    return text.count("\n", 0, match.start()) + 1 if match else None
