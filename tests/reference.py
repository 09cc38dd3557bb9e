"""The protein's energy as plain float64 NumPy, written from its definition and sharing nothing with the kernels."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, shortest_path
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

STIFFNESS = 25 / (0.0019872043 * 300)


def dihedral(a, b, c, d):
    u, v, w = b - a, c - b, d - c
    return np.arctan2(np.linalg.norm(v) * u @ np.cross(v, w), np.cross(u, v) @ np.cross(v, w))


def graph(bonds, size):
    return coo_array((np.ones(len(bonds)), tuple(bonds.T.astype(np.int32))), (size, size)).tocsr()


class Reference:
    def __init__(self, molecule):
        self.molecule, size = molecule, len(molecule.names)
        tree = np.array([(atom, parent) for atom, parent in enumerate(molecule.parents) if parent >= 0])
        self.turned = []
        for _, b, c, _ in molecule.torsion_atoms:
            parts = connected_components(graph(tree[(tree != (c, b)).any(1)], size), directed=False)[1]
            self.turned.append(parts == parts[c])
        apart = shortest_path(graph(molecule.bonds, size), directed=False)
        radii = np.array([self._radius(atom, apart[atom] == 1) for atom in range(size)])
        self.contacts = radii[:, None] + radii - 0.3 * (apart == 3)
        # Pairs that no torsion can move add only a constant.
        shapes = [self.coordinates(x) for x in np.random.default_rng(0).uniform(-3, 3, (3, len(self.turned)))]
        mobile = np.ptp([cdist(x, x) for x in shapes], axis=0) > 1e-9
        self.repelling = np.triu((apart > 2) & mobile)

    def _radius(self, atom, bonded):
        name, neighbours = self.molecule.names[atom], self.molecule.names[bonded]
        residue = self.molecule.residues[self.molecule.residue_index[atom]].name
        if name[0] == "H":
            return 1.0 if neighbours[0][0] == "C" else 0.8
        if name == "C" or (residue, name) in {("ASP", "CG"), ("ASN", "CG"), ("GLU", "CD"), ("GLN", "CD")}:
            return 1.7
        return {"C": 1.85, "N": 1.5, "O": 1.45, "S": 1.8}[name[0]]

    def coordinates(self, torsions):
        x = self.molecule.template.copy()
        for atoms, turned, angle in zip(self.molecule.torsion_atoms, self.turned, torsions, strict=True):
            axis, origin = x[atoms[2]] - x[atoms[1]], x[atoms[2]].copy()
            turn = Rotation.from_rotvec((angle - dihedral(*x[atoms])) * axis / np.linalg.norm(axis))
            x[turned] = turn.apply(x[turned] - origin) + origin
        return x

    def overlaps(self, x):
        """(atoms, atoms) upper triangle."""
        return np.maximum(self.contacts - cdist(x, x), 0) * self.repelling

    def repulsion(self, x):
        """The whole energy in kT, and its core."""
        energies = STIFFNESS * self.overlaps(x) ** 4
        over = np.maximum(energies - 2, 0)
        return energies.sum(), (over**2 / (over + 1)).sum()


def chi2(x, data, log_scale=0.0):
    predicted = [(np.linalg.norm(x[p[:, 0]] - x[p[:, 1]], axis=1) ** -6.0).sum() ** (-1 / 6) for p in data.pairs]
    return ((np.log(data.measured / predicted) - log_scale) ** 2).sum()
