"""One XPLOR `assign` statement, parsed by xplor.lark into selection trees and numbers."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

from lark import Lark, Token, Transformer, UnexpectedInput, v_args

from remcmpi.formats.rows import number
from remcmpi.molecule.selection import And, Match, Not, Or, Range, Selection

MAX_NESTING = 50

_SAME_LINE = re.compile(r"#|(?:end|clas|class|set)\b", re.IGNORECASE)
_GROUP = re.compile(r"\((?:[^()]++|\([^()]*+\))*+\)")  # with at most one more level of brackets


class Statement(NamedTuple):
    alternatives: tuple[tuple[Selection, ...], ...]
    numbers: tuple[float, ...]
    fields: dict[str, float]
    prose: str


class Broken(Exception):
    def __init__(self, cause: str, position: int = 0) -> None:
        self.cause, self.position = cause, position


def parse_statement(source: str) -> Statement:
    """Parse from `assign` to the end of the statement. What follows is its `prose`."""
    return _common_statement(source) or _any_statement(source)


def _common_statement(source: str) -> Statement | None:
    """One with no alternatives and no prose, at a fifth of the parser's cost. Errors are left for that to explain."""
    if not (match := _common_form().fullmatch(source)):
        return None
    try:
        selections = tuple(parse_selection(group[1:-1]) for group in _GROUP.findall(match["groups"]))
    except Broken:
        return None
    fields = (field[0] for field in _terminal("FIELD").finditer(match["fields"]))
    return _statement((selections,), match["row"], _fields(fields))


@cache
def _common_form() -> re.Pattern[str]:
    assign, row, field = (_terminal(name).pattern for name in ("_ASSIGN", "NUMBERS", "FIELD"))
    groups = rf"(?:\s*+{_GROUP.pattern})++"
    return re.compile(rf"{assign}(?P<groups>{groups})\s*+(?P<row>(?>{row}))(?P<fields>(?:\s*+{field})*+)\s*+")


@cache
def _terminal(name: str) -> re.Pattern[str]:
    return re.compile(_parser().get_terminal(name).pattern.to_regexp())


def _any_statement(source: str) -> Statement:
    if source.count("(") > MAX_NESTING:
        depths = accumulate(1 if bracket[0] == "(" else -1 for bracket in re.finditer("[()]", source))
        if any(depth > MAX_NESTING for depth in depths):
            raise Broken(f"brackets are nested deeper than the limit of {MAX_NESTING}")
    statement: Statement = _apply_rule("statement", source)
    stop = len(source) - len(statement.prose)
    same_line = source[source.rfind("\n", 0, stop) + 1 : stop].strip()
    if statement.prose and same_line and not _SAME_LINE.match(statement.prose):
        raise _unexpected(source, stop)
    return statement


def _apply_rule(rule: str, source: str) -> Any:
    try:
        return _parser().parse(source, start=rule)
    except UnexpectedInput as error:
        ended = getattr(getattr(error, "token", None), "type", None) == "$END"
        raise _unexpected(source, len(source) if ended else error.pos_in_stream or 0) from None


def _unexpected(source: str, position: int) -> Broken:
    if rest := source[position : position + 30].split("\n")[0].strip():
        return Broken(f"cannot understand {rest!r}; check the brackets, keywords and numbers", position)
    return Broken("a selection is missing or unfinished", len(source.rstrip()))


def _statement(
    alternatives: tuple[tuple[Selection, ...], ...], row: str, fields: dict[str, float], prose: str = ""
) -> Statement:
    return Statement(alternatives, tuple(map(number, row.split())), fields, prose)


def _fields(tokens: Iterable[str]) -> dict[str, float]:
    named = (token.lower().replace("=", " ").split() for token in tokens)
    return {name[:4]: number(value) for name, value in named}


def _word(token: str) -> str:
    return token.strip('"').strip().upper()


def _resid(token: str) -> Selection:
    word = _word(token)
    return Range(int(word), int(word)) if re.fullmatch(r"-?\d+", word) else Match("resid", word)


@lru_cache(maxsize=2**16)
def parse_selection(inside: str) -> Selection:
    """Parse what stands between two brackets."""
    return _apply_rule("either", inside)


@v_args(inline=True)
class _Records(Transformer):
    """One method for each rule of the grammar."""

    def statement(self, selections: tuple[Selection, ...], row: str | None, *rest: Any) -> Statement:
        fields, *alternatives, prose = rest
        return _statement((selections, *alternatives), row or "", fields, prose or "")

    def alternative(self, selections: tuple[Selection, ...], _fields: object) -> tuple[Selection, ...]:
        return selections

    def selections(self, *groups: Selection) -> tuple[Selection, ...]:
        return groups

    def fields(self, *tokens: str) -> dict[str, float]:
        return _fields(tokens)

    def innermost(self, token: Token) -> Selection:
        try:
            return parse_selection(token[1:-1])
        except Broken as error:
            raise Broken(error.cause, (token.start_pos or 0) + 1 + error.position) from None

    def either(self, *terms: Selection) -> Selection:
        return Or(terms)

    def both(self, *terms: Selection) -> Selection:
        return And(terms)

    def negated(self, term: Selection) -> Selection:
        return term.term if isinstance(term, Not) else Not(term)

    def segid(self, word: str) -> Selection:
        return Match("segid", _word(word))

    def resname(self, word: str) -> Selection:
        return Match("resname", _word(word))

    def resid(self, word: str) -> Selection:
        return _resid(word)

    def resid_range(self, first: Token, last: str) -> Selection:
        low, high = _resid(first), _resid(last)
        if not (isinstance(low, Range) and isinstance(high, Range)):
            raise Broken(f"{first}:{last} is not a range of residue numbers", first.start_pos or 0)
        return Range(low.first, high.last)

    def name(self, word: str) -> Selection:
        return Match("name", _word(word))

    def atom(self, segid: str, resid: str, name: str) -> Selection:
        return And((self.segid(segid), _resid(resid), self.name(name)))

    def everything(self) -> Selection:
        return Match("resid", "*")

    def hydrogen(self) -> Selection:
        return Match("name", "H*")


@cache
def _parser() -> Lark:
    return Lark.open_from_package(
        __package__, "xplor.lark", parser="lalr", start=["statement", "either"], transformer=_Records()
    )
