"""From the words of a command line, and any run file among them, to a command and its values."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from remcmpi.errors import InputError
from remcmpi_launch.options import COMMANDS, Option
from remcmpi_launch.runfile import read_run_file


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


def parse(words: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """The values hold only the options that were given. The command line wins over a run file."""
    if not words or words[0] not in COMMANDS:
        _overview().parse_args(words or ["--help"])
    name, options = words[0], COMMANDS[words[0]].options
    parser = Parser(f"remcmpi {name}", description=COMMANDS[name].help, allow_abbrev=False)
    for option in options:
        add_option(parser, option)
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help="a TOML run file, with a key for each option"
    )
    given = {
        key: value
        for key, value in vars(parser.parse_intermixed_args(words[1:])).items()
        if value not in (None, [])
    }
    inputs = given.pop("inputs", [])
    files = [
        *filter(None, [given.pop("config", None)]),
        *(path for path in inputs if path.suffix.lower() == ".toml"),
    ]
    values: dict[str, Any] = {}
    for file in files:
        values |= read_run_file(file, options)
    values |= given
    if inputs := [path for path in inputs if path not in files]:
        values["inputs"] = inputs
    for option in options:
        if option.required and not values.get(option.key):
            parser.error(f"{option.name if option.name.startswith('-') else option.metavar} is required")
    return name, values


def add_option(parser: argparse.ArgumentParser, option: Option) -> None:
    if option.convert is None:
        parser.add_argument(option.name, action="store_true", default=None, help=option.help)
        return
    extra: dict[str, Any] = {"action": "append"} if option.many else {}
    if not option.name.startswith("-"):
        extra = {"nargs": "*" if option.many else "?"}
    parser.add_argument(
        option.name, type=_explaining(option.convert), metavar=option.metavar, help=option.help, **extra
    )


def _explaining(convert: Callable[[str], Any]) -> Callable[[str], Any]:
    def converted(text: str) -> Any:
        try:
            return convert(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"must be {error}, not {text!r}") from None

    return converted


def _overview() -> Parser:
    from importlib.metadata import version

    parser = Parser("remcmpi", description="Bayesian inference of biomolecular structure from experiments.")
    parser.add_argument("--version", action="version", version=f"remcmpi {version('remcmpi')}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, command in COMMANDS.items():
        commands.add_parser(name, help=command.help)
    return parser
