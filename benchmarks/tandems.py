"""Proteins of any length with simulated NOEs: copies of ubiquitin on one chain, packed against each other."""

from functools import cache

import numpy as np
from common import UBIQUITIN
from restraint_files import at, nef, noe
from scipy.spatial import KDTree

from remcmpi.formats.models import write_coordinates
from remcmpi.molecule.kinematics import coordinates
from remcmpi.molecule.sequence import from_letters
from remcmpi.molecule.topology import build_molecule
from remcmpi.structure.starting import read_start

LETTERS = "MQIFVKTLTGKTITLEVEPSDTIENVKAKIQDKEGIPPDQQRLIFAGKQLEDGRTLSDYNIQKESTLHLVLRLRGG"
USUAL = 20  # NOEs a residue
_TAIL, _TRIES = 4, 300  # residues that turn to place the next copy, and the placements to choose from
_CLASH, _NOISE = 2.0, 0.13  # angstrom between heavy atoms, beyond any bond; of a distance's logarithm


def _keys(molecule):
    return zip((molecule.torsion_residues % len(LETTERS)).tolist(), molecule.torsion_names.tolist(), strict=True)


@cache
def tandem(residues):
    """The sequence, the molecule and its coordinates (atoms, 3)."""
    single, letters = build_molecule(from_letters(LETTERS), flexible=True), (LETTERS * residues)[:residues]
    known = dict(zip(_keys(single), read_start(UBIQUITIN / "1D3Z.pdb", single), strict=True))
    molecule, rng = build_molecule(from_letters(letters), flexible=True), np.random.default_rng(0)
    torsions = np.array([known.get(key, np.pi) for key in _keys(molecule)])
    for first in range(len(LETTERS), residues, len(LETTERS)):
        tail = np.isin(molecule.torsion_residues, range(first - _TAIL, first + 1))
        tail &= np.isin(molecule.torsion_names, ("phi", "psi"))
        tries = np.where(tail, rng.uniform(-np.pi, np.pi, (_TRIES, len(torsions))), torsions)
        torsions = tries[_tightest(molecule, coordinates(molecule, tries), first)]
    return letters, molecule, coordinates(molecule, torsions).astype(float)


def _tightest(molecule, models, first):
    """The model in which the copy from residue `first` lies nearest to those before it, without clashing."""
    heavy, residue = molecule.elements != "H", molecule.residue_index
    before = KDTree(models[0, heavy & (residue < first - _TAIL)])
    added = models[:, heavy & (residue >= first - _TAIL) & (residue < first + len(LETTERS))]
    clashes = [tree.count_neighbors(before, _CLASH) + len(tree.query_pairs(_CLASH)) for tree in map(KDTree, added)]
    return np.lexsort([np.linalg.norm(added.mean(1) - before.data.mean(0), axis=1), clashes])[0]


def write_tandem(folder, residues, per_residue=USUAL):
    """Writes x.fasta, x.pdb and the same NOEs as x.tbl, x.nef, x.upl and x.csv."""
    (letters, molecule, points), rng, count = tandem(residues), np.random.default_rng(1), per_residue * residues
    protons = np.flatnonzero(molecule.elements == "H")
    pairs = protons[KDTree(points[protons]).query_pairs(9.0, output_type="ndarray")]
    pairs = pairs[molecule.parents[pairs[:, 0]] != molecule.parents[pairs[:, 1]]]
    distances = np.linalg.norm(points[pairs[:, 0]] - points[pairs[:, 1]], axis=1)
    seen = np.argsort(distances * rng.lognormal(0, 0.25, len(pairs)))[:count]  # mostly the nearest
    measured = (np.maximum(distances[seen], 2.0) * rng.lognormal(0, _NOISE, count)).round(2).tolist()
    numbers, names = (molecule.residue_index + 1).tolist(), molecule.names.tolist()
    rows = [(numbers[a], names[a], numbers[b], names[b], d) for (a, b), d in zip(pairs[seen], measured, strict=True)]
    kinds = {k: residue.name for k, residue in enumerate(molecule.residues, 1)}
    texts = {
        "fasta": f">x\n{letters}\n",
        "tbl": "".join(noe(at(i, a), at(j, b), d, "0.0 0.0") for i, a, j, b, d in rows),
        "nef": nef([f"{k} A {i} {a} A {j} {b} {d} . ." for k, (i, a, j, b, d) in enumerate(rows)], letters)[1],
        "upl": "".join(f"{i} {kinds[i]} {a} {j} {kinds[j]} {b} {d}\n" for i, a, j, b, d in rows),
        "csv": "residue1,atom1,residue2,atom2,distance\n" + "".join(",".join(map(str, row)) + "\n" for row in rows),
    }
    folder.mkdir()
    for suffix, text in texts.items():
        (folder / f"x.{suffix}").write_text(text)
    write_coordinates(folder / "x.pdb", molecule, points[None])
    return folder
