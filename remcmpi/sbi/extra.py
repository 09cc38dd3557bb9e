"""torch and zuko are optional."""

from importlib.util import find_spec

from remcmpi.errors import InputError


def require_extra() -> None:
    if missing := [name for name in ("torch", "zuko") if not find_spec(name)]:
        raise InputError(f'this needs {" and ".join(missing)}: in remcmpi\'s source folder, run pip install ".[sbi]"')
