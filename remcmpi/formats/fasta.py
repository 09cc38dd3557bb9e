"""A sequence from FASTA, or from bare one-letter or three-letter text. Residues are numbered from 1."""

import re

from remcmpi.errors import InputError
from remcmpi.formats.records import Text
from remcmpi.molecule.sequence import THREE_LETTERS, Residue

_NAMES = frozenset(THREE_LETTERS.values())


def read_fasta(text: Text) -> tuple[Residue, ...]:
    """Read one chain.

    >>> from pathlib import Path
    >>> [str(residue) for residue in read_fasta(Text(Path("a.seq"), "Met-Gln"))]
    ['MET 1', 'GLN 2']
    """
    headers = list(re.finditer(r"^[ \t]*>", text.content, re.MULTILINE))
    if len(headers) > 1:
        raise text.error("a second sequence starts here; several chains are not supported yet", headers[1].start())
    if headers and _blank_notes(text.content[: headers[0].start()]).strip():
        raise text.error("a FASTA file must start with its '>' line", 0)
    body = Text(text.path, re.sub(r"\*\s*\Z", "", _blank_notes(text.content)))  # a final * is the stop codon
    if digit := re.search(r"\d", body.content):
        cause = "numbered residues, as in a CYANA .seq file, are not supported yet; give FASTA, PDB or mmCIF"
        raise body.error(cause, digit.start())
    names = _three_letter_names(body, bare=not headers) or _one_letter_names(body, bare=not headers)
    if not names:
        raise InputError("holds no sequence", text.path)
    return tuple(Residue("A", number, name) for number, name in enumerate(names, 1))


def _blank_notes(content: str) -> str:
    return re.sub(r"^[ \t]*>.*|[;#!].*", "", content, flags=re.MULTILINE)


def _three_letter_names(body: Text, bare: bool) -> list[str]:
    """The residues, if most of the text is three-letter names. Bare text may run them together."""
    words = list(re.finditer(r"[^\s,-]+", body.content))
    if bare and all(len(word[0]) % 3 == 0 for word in words):
        words = list(re.finditer(r"[^\s,-]{3}", body.content))
    names = [word[0].upper() for word in words]
    if 2 * sum(name in _NAMES for name in names) <= max(len(names), 2):
        return []
    for word, name in zip(words, names, strict=True):
        if name not in _NAMES:
            raise body.error(f"residue {word[0][:20]!r} is not one of the 20 standard amino acids", word.start())
    return names


def _one_letter_names(body: Text, bare: bool) -> list[str]:
    if other := re.search(rf"[^\s{''.join(THREE_LETTERS)}{''.join(THREE_LETTERS).lower()}]", body.content):
        cause = f"{other[0]!r} is not the one-letter code of one of the 20 standard amino acids"
        raise body.error(cause, other.start())
    # Many words can be spelt in amino acids, and a title must not become part of the protein.
    if bare and not body.content.islower() and (lower := re.search("[a-z]", body.content)):
        raise body.error("this looks like a title, not a sequence; start the line with '>'", lower.start())
    return [THREE_LETTERS[letter] for letter in "".join(body.content.upper().split())]
