"""XPLOR, CNS and ARIA restraint tables, and deposited .mr files that hold them among prose.

Comments are blanked out, the text is cut at each `assign`, and xplor.lark parses every piece.
"""

import re
from functools import cache, lru_cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from lark import Lark, Token, Transformer, UnexpectedInput, v_args

from remcmpi.formats.records import Kind, Restraint, RestraintFile, Text
from remcmpi.molecule.selection import And, Match, Not, Or, Range, Selection

MAX_NESTING = 50

# (selections, numbers) -> kind. The statement's shape tells, where headings and wrappers may not.
_KINDS: dict[tuple[int, int], Kind] = {
    (2, 3): "distance",
    (4, 4): "dihedral",
    (4, 2): "jcoupling",
    (8, 4): "jcoupling",  # two couplings that cannot be told apart
    **{(6, numbers): "rdc" for numbers in (2, 3, 6)},
    (1, 1): "other",  # proton shifts
    (3, 0): "other",  # hydrogen-bond geometry
    **{(selections, numbers): "other" for selections in (5, 7) for numbers in (2, 3)},  # shifts, anisotropy
}

_KEYWORD = r"(?:resi(?:d|du|due)?|resn(?:ame)?|segi(?:d|dentifier)?|name|atom)\b"
# Prose may say "assign" too. A statement begins a line and goes on like one, or opens a selection.
_START = re.compile(
    rf"^[^\S\n]*assi(?:gn?)?\b(?=\s*(?:[()\[]|\Z|assi(?:gn?)?\b|{_KEYWORD}))"
    rf"|\bassi(?:gn?)?(?=\s*\([\s(]*{_KEYWORD})",
    re.IGNORECASE | re.MULTILINE,
)
# One selection ends and another begins: a restraint, whatever stands before it.
_STRAY = re.compile(rf"\b{_KEYWORD}\s+[^\s()]{{1,16}}\s*\)[\s)]*\([\s(]*{_KEYWORD}", re.IGNORECASE)
_COMMENT = re.compile(r"!.*|\{|^[^\S\n]*rema(?:r|rks?)?\b.*", re.IGNORECASE | re.MULTILINE)
_SAME_LINE = re.compile(r"#|(?:end|clas|class|set)\b", re.IGNORECASE)


def holds_restraints(text: Text) -> bool:
    """Whether the text has an `assign` statement, in a comment or not."""
    return _START.search(text.content) is not None


def read_xplor(text: Text) -> RestraintFile:
    """Read every `assign` statement, and count what else the file holds.

    >>> from pathlib import Path
    >>> table = Text(Path("noe.tbl"), "NOEs\\nassi (resi 2 and name HN) (resi 9 and name HB#) 3.5 1.7 0.5")
    >>> [(each.kind, each.line, each.numbers) for each in read_xplor(table).restraints]
    [('distance', 2, (3.5, 1.7, 0.5))]
    """
    code, commented_out = _blank_comments(text)
    starts = [match.end() - len(match[0].lstrip()) for match in _START.finditer(code.content)]
    edges = [*starts, len(code.content)]
    prose = _prose_lines(code, 0, edges[0])
    restraints = []
    line = code.content.count("\n", 0, edges[0]) + 1
    for start, end in pairwise(edges):
        restraint, stop = _read_statement(code, start, end, line)
        restraints.append(restraint)
        prose += _prose_lines(code, stop, end)
        line += code.content.count("\n", start, end)
    included = sum(line.startswith("@") for line in prose)
    skipped = {
        ("restraints", "commented out"): commented_out,
        ("included files", "@ is not followed; give each file as an input"): included,
        ("lines", "prose or program settings"): len(prose) - included,
    }
    return RestraintFile(text.path, tuple(restraints), {key: count for key, count in skipped.items() if count})


def _blank_comments(text: Text) -> tuple[Text, int]:
    """The text with the same lines but no comments, and the number of statements that these held."""
    content, pieces, position, statements = text.content, [], 0, 0
    closing = _closing_braces(content)
    while match := _COMMENT.search(content, position):
        start, end = match.start(), closing.get(match.start(), match.end())
        if content[start:end] == "{":  # never closed, so it belongs to the prose
            pieces.append(content[position:end])
        else:
            pieces += [content[position:start], " ", "\n" * content.count("\n", start, end)]
            statements += len(_START.findall(content, start, end))
        position = end
    return Text(text.path, "".join(pieces) + content[position:]), statements


def _closing_braces(content: str) -> dict[int, int]:
    """Where each brace comment ends, by where it starts."""
    closing, opened = {}, []
    for brace in re.finditer("[{}]", content):
        if brace[0] == "{":
            opened.append(brace.start())
        elif opened:
            closing[opened.pop()] = brace.end()
    return closing


def _prose_lines(code: Text, start: int, end: int) -> list[str]:
    if stray := _STRAY.search(code.content, start, end):
        raise code.error("these selections belong to no statement: is 'assign' missing or misspelt?", stray.start())
    return [line for line in map(str.strip, code.content[start:end].split("\n")) if line]


def _read_statement(code: Text, start: int, end: int, line: int) -> tuple[Restraint, int]:
    """The restraint at `start`, and where the prose after it begins."""
    source = code.content[start:end]
    try:
        statement = _parse(source)
        kind = _kind(statement)
    except _Broken as error:
        raise code.error(f"broken assign statement: {error.cause}", start + error.position) from None
    restraint = Restraint(kind, line, statement.alternatives, statement.numbers, statement.fields)
    return restraint, end - len(statement.prose)


class _Statement(NamedTuple):
    alternatives: tuple[tuple[Selection, ...], ...]
    numbers: tuple[float, ...]
    fields: dict[str, float]
    prose: str


class _Broken(Exception):
    def __init__(self, cause: str, position: int = 0) -> None:
        self.cause, self.position = cause, position


def _parse(source: str) -> _Statement:
    if source.count("(") > MAX_NESTING:
        depths = accumulate(1 if bracket[0] == "(" else -1 for bracket in re.finditer("[()]", source))
        if any(depth > MAX_NESTING for depth in depths):
            raise _Broken(f"brackets are nested deeper than the limit of {MAX_NESTING}")
    statement: _Statement = _apply_rule("statement", source)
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


def _unexpected(source: str, position: int) -> _Broken:
    if rest := source[position : position + 30].split("\n")[0].strip():
        return _Broken(f"cannot understand {rest!r}; check the brackets, keywords and numbers", position)
    return _Broken("a selection is missing or unfinished", len(source.rstrip()))


def _kind(statement: _Statement) -> Kind:
    selections, numbers = len(statement.alternatives[0]), len(statement.numbers)
    if any(len(alternative) not in (selections, 2) for alternative in statement.alternatives):
        raise _Broken("'or' must be followed by two selections")
    if kind := _KINDS.get((selections, numbers)):
        return kind
    raise _Broken(
        f"it has {selections} selection(s) and {numbers} number(s), where a distance has 2 and 3, "
        "a dihedral 4 and 4, a J coupling 4 and 2, and an RDC 6 and 2 or 3"
    )


def _number(text: str) -> float:
    return float(text.lower().replace("d", "e"))  # Fortran writes 1.0D+01


def _word(token: str) -> str:
    return token.strip('"').strip().upper()


def _resid(token: str) -> Selection:
    word = _word(token)
    return Range(int(word), int(word)) if re.fullmatch(r"-?\d+", word) else Match("resid", word)


@lru_cache(maxsize=2**16)
def _innermost(inside: str) -> Selection:
    return _apply_rule("either", inside)


@v_args(inline=True)
class _Records(Transformer):
    """One method for each rule of the grammar."""

    def statement(self, selections: tuple[Selection, ...], row: str | None, *rest: Any) -> _Statement:
        fields, *alternatives, prose = rest
        numbers = tuple(map(_number, row.split())) if row else ()
        return _Statement((selections, *alternatives), numbers, fields, prose or "")

    def alternative(self, selections: tuple[Selection, ...], _fields: object) -> tuple[Selection, ...]:
        return selections

    def selections(self, *groups: Selection) -> tuple[Selection, ...]:
        return groups

    def fields(self, *tokens: str) -> dict[str, float]:
        named = (token.lower().replace("=", " ").split() for token in tokens)
        return {name[:4]: _number(value) for name, value in named}

    def innermost(self, token: Token) -> Selection:
        try:
            return _innermost(token[1:-1])
        except _Broken as error:
            raise _Broken(error.cause, (token.start_pos or 0) + 1 + error.position) from None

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
            raise _Broken(f"{first}:{last} is not a range of residue numbers", first.start_pos or 0)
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
