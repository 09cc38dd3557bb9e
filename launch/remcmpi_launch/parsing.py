"""From the words of a command line, and any run file among them, to a command and its values."""

import argparse
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from remcmpi.errors import InputError
from remcmpi_launch.instrument_options import INSTRUMENTS
from remcmpi_launch.options import COMMANDS, LONG_COMMANDS, SUBMIT
from remcmpi_launch.runfile import read_run_file, read_slurm_table
from remcmpi_launch.vocabulary import Command, Option, pair

_PAIRS = {option.name for command in COMMANDS.values() for option in command.options if option.convert is pair}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


def named(words: Sequence[str]) -> tuple[str, Sequence[str]]:
    """The command's name, which is two words for an instrument's, and the words after it."""
    length = 2 if words and words[0] in INSTRUMENTS else 1
    return " ".join(words[:length]), words[length:]


def parse(words: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """The values hold only the options that were given. The command line wins over a run file."""
    name, rest = named(words)
    if name not in COMMANDS:
        _overview().parse_args([*words, "--help"] if not words or name in INSTRUMENTS else words)
    options, parser = COMMANDS[name].options, _parser(name, COMMANDS[name])
    files, given = _given(parser, rest)
    values: dict[str, Any] = {}
    for file in files:
        values |= read_run_file(file, options)
    values |= given
    for option in options:
        if option.required and not values.get(option.key):
            parser.error(f"{option.name if option.name.startswith('-') else option.metavar} is required")
    return name, values


def parse_submit(words: Sequence[str]) -> tuple[list[str], dict[str, Any]]:
    """The words after `submit`, as those of the inner command and the values of submit's own options."""
    parser = _parser("submit", SUBMIT)
    parser.usage = f"%(prog)s [OPTIONS] {{{','.join(LONG_COMMANDS)}}} [ITS ARGUMENTS]"
    valued = {"--config", *(option.name for option in SUBMIT.options if option.convert)}
    ours, command = [], list(words)
    while command and command[0].startswith("-"):
        word = command.pop(0)
        # Joined, or argparse would take the value in `--sbatch --exclusive` for an option.
        joins = word in valued and command and (word == "--sbatch" or not command[0].startswith("--"))
        ours.append(f"{word}={command.pop(0)}" if joins else word)
    files, given = _given(parser, ours)
    return command, _slurm_tables(files) | given


def parse_job(command: Sequence[str]) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """A long command's name and values, and the options for `submit` in its run files."""
    name, rest = named(command)
    if name not in LONG_COMMANDS:
        if name in COMMANDS and COMMANDS[name].parallel:
            raise InputError(f"{name} has no checkpoint to requeue from; run it under srun, whose ranks it joins")
        found = f", not {name!r}" if command else ""
        raise InputError(f"submit's own options must be followed by one of {', '.join(LONG_COMMANDS)}{found}")
    return name, parse(command)[1], _slurm_tables(_given(_parser(name, COMMANDS[name]), rest)[0])


def unparse(name: str, values: Mapping[str, Any]) -> list[str]:
    """Words that give these values in any working folder, and without the run files."""
    words = name.split()
    for option in COMMANDS[name].options:
        if (value := values.get(option.key)) is None or (value is False and not option.convert):
            continue
        prefix = f"{option.name}=" if option.name.startswith("-") else ""
        for item in value if option.many else [value]:
            words.append(prefix + _word(item) if option.convert else option.name)
    return words


def _word(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return str(value.absolute() if isinstance(value, Path) else value)


def _slurm_tables(files: Sequence[Path]) -> dict[str, Any]:
    return {key: value for file in files for key, value in read_slurm_table(file).items()}


def _parser(name: str, command: Command) -> Parser:
    parser = Parser(f"remcmpi {name}", description=command.help, allow_abbrev=False)
    for option in command.options:
        add_option(parser, option)
    parser.add_argument("--config", type=Path, metavar="FILE", help="a TOML run file, with a key for each option")
    return parser


def _given(parser: Parser, words: Sequence[str]) -> tuple[list[Path], dict[str, Any]]:
    """The run files that the words name, and the other values that they give."""
    parsed = vars(parser.parse_intermixed_args(_paired(words)))
    given = {key: value for key, value in parsed.items() if value not in (None, [])}
    inputs = given.pop("inputs", [])
    files = [*filter(None, [given.pop("config", None)]), *(path for path in inputs if path.suffix.lower() == ".toml")]
    if inputs := [path for path in inputs if path not in files]:
        given["inputs"] = inputs
    return files, given


def _paired(words: Sequence[str]) -> list[str]:
    """Make one word of a range. Left to choose between one value and two, argparse would take a file for the second.

    >>> _paired(["--snr", "0.1", "1", "--width", "3", "models.pdb"])
    ['--snr=0.1,1', '--width=3', 'models.pdb']
    """
    joined: list[str] = []
    for word in words:
        name, equals, value = (joined[-1] if joined else "").partition("=")
        if name in _PAIRS and _NUMBER.fullmatch(word) and (not equals or _NUMBER.fullmatch(value)):
            joined[-1] += ("," if equals else "=") + word
        else:
            joined.append(word)
    return joined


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
    groups = {"": commands}
    for name, command in (COMMANDS | {"submit": SUBMIT}).items():
        group, _, word = name.rpartition(" ")
        if group not in groups:
            instrument = commands.add_parser(group, help=INSTRUMENTS[group], description=INSTRUMENTS[group])
            groups[group] = instrument.add_subparsers(metavar="COMMAND", required=True)
        groups[group].add_parser(word, help=command.help)
    return parser
