"""The residues of a protein, as the user names and numbers them."""

from typing import NamedTuple

THREE_LETTERS = {
    "A": "ALA", "R": "ARG", "N": "ASN", "D": "ASP", "C": "CYS", "Q": "GLN", "E": "GLU",
    "G": "GLY", "H": "HIS", "I": "ILE", "L": "LEU", "K": "LYS", "M": "MET", "F": "PHE",
    "P": "PRO", "S": "SER", "T": "THR", "W": "TRP", "Y": "TYR", "V": "VAL",
}  # fmt: skip


class Residue(NamedTuple):
    """One residue. Consecutive residues of one chain are bonded, whatever their numbers."""

    chain: str
    number: int
    name: str

    def __str__(self) -> str:
        return f"{self.name} {self.number}"


def from_letters(letters: str, chain: str = "A", first: int = 1) -> tuple[Residue, ...]:
    """Number a one-letter sequence.

    >>> from_letters("MQ")[1]
    Residue(chain='A', number=2, name='GLN')
    """
    return tuple(Residue(chain, first + i, THREE_LETTERS[letter]) for i, letter in enumerate(letters))
