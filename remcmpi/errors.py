"""The errors that users are meant to see."""

from pathlib import Path


class InputError(ValueError):
    """Bad input or usage. Reads as one line, ``file:line: cause``; the command exits with status 2."""

    def __init__(self, cause: str, path: str | Path | None = None, line: int | None = None) -> None:
        place = ":".join(str(part) for part in (path, line) if part is not None)
        super().__init__(f"{place}: {cause}" if place else cause)
