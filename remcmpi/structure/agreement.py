"""Whether a protein's ladders agree: in the backbone torsions of its ordered residues, and in space."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import binary_opening

from remcmpi.molecule.kinematics import coordinates
from remcmpi.molecule.topology import Molecule
from remcmpi.sampler.convergence import Array, Check, Draws, Limits, check_group, judge_parameters, resultant, unwrap

#: A residue is ordered if the circular order parameters of its phi and psi average at least this.
ORDERED = 0.9
_SHORTEST_STRETCH = 4  # residues: in a loose tail, the torsion prior alone orders one here and there
SHARE = 0.95
_DRAWS = 1600  # in all, for the torsions
_MODELS = 800  # in all, for the comparison in space
_MOST_COMPARED = 16  # ladders are pooled into so many, or the furthest two would be far by chance
_BACKBONE = ("N", "CA", "C")


def judge_structure(molecule: Molecule, draws: Draws, limits: Limits) -> list[Check]:
    torsions = draws.positions[..., : len(molecule.torsion_names)]
    ordered = ordered_residues(molecule, torsions)
    core = core_residues(ordered)
    chosen = np.flatnonzero(_backbone_torsions(molecule) & core[molecule.torsion_residues])
    if not len(chosen):  # a lone residue
        return judge_parameters(draws, limits)
    # Thinning can only understate the ESS.
    stride = max(1, int(min(draws.log_posterior.size // max(_DRAWS, 8 * limits.ess), len(torsions) // 100)))
    angles = unwrap(torsions[::stride, :, chosen], draws.periods[chosen])
    name = f"{SHARE:.0%} of {len(chosen)} {'ordered ' * np.array_equal(core, ordered)}backbone torsions"
    return [check_group(name, angles, limits, SHARE), _check_rmsd(molecule, draws.positions, core, limits)]


def core_residues(ordered: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Those to judge and to superpose on. A chain with next to no order is taken whole."""
    return ordered if ordered.sum() >= 3 else np.ones(len(ordered), bool)


def ordered_residues(molecule: Molecule, torsions: Array) -> NDArray[np.bool_]:
    """(residues,) Ordered within any one ladder, so that ladders which disagree cannot pass as disorder."""
    backbone = _backbone_torsions(molecule)
    order = np.abs(resultant(torsions[..., backbone]))
    residues, count = molecule.torsion_residues[backbone], len(molecule.residues)
    means = [np.bincount(residues, row, count) / np.maximum(np.bincount(residues, minlength=count), 1) for row in order]
    return binary_opening(np.max(means, axis=0) >= ORDERED, np.ones(_SHORTEST_STRETCH))


def backbone_atoms(molecule: Molecule, residues: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return (
        np.isin(molecule.names, _BACKBONE) & np.isin(molecule.elements, ("N", "C")) & residues[molecule.residue_index]
    )


def superpose(
    models: NDArray[np.floating], target: NDArray[np.floating], on: NDArray[np.bool_] | slice = slice(None)
) -> Array:
    """Move models (..., atoms, 3) onto a target (atoms, 3), by least squares over the atoms `on`."""
    centres, centre = models[..., on, :].mean(-2, keepdims=True, dtype=np.float64), target[on].mean(0)
    u, _, vt = np.linalg.svd(np.swapaxes(models[..., on, :] - centres, -1, -2) @ (target[on] - centre))
    u[..., -1] *= np.sign(np.linalg.det(u @ vt))[..., None]
    return (models - centres) @ (u @ vt) + centre


def mean_structure(models: NDArray[np.floating]) -> Array:
    return superpose(models, superpose(models, models[0]).mean(0)).mean(0)


def rmsd(models: NDArray[np.floating], target: NDArray[np.floating]) -> Array:
    """(...,) after superposition, in angstrom."""
    return np.sqrt(((superpose(models, target) - target) ** 2).sum(-1).mean(-1))


def _backbone_torsions(molecule: Molecule) -> NDArray[np.bool_]:
    """Phi and psi, less the two that turn only a chain's terminal group."""
    ends = molecule.names[molecule.torsion_atoms[:, [0, 3]]]
    return np.isin(molecule.torsion_names, ("phi", "psi")) & (ends[:, 0] != "H1") & (ends[:, 1] != "OXT")


def _check_rmsd(molecule: Molecule, positions: Array, ordered: NDArray[np.bool_], limits: Limits) -> Check:
    """R-hat in space, sqrt(1 + between / within), for the two ladders whose mean structures lie furthest apart."""
    stride = max(1, len(positions) // max(200, _MODELS // positions.shape[1]))
    atoms = backbone_atoms(molecule, ordered)
    means, variances = [], []
    for ladders in np.array_split(positions[::stride], min(positions.shape[1], _MOST_COMPARED), axis=1):
        models = coordinates(molecule, ladders.reshape(-1, ladders.shape[-1]))[:, atoms]
        means.append(mean_structure(models))
        variances.append(np.mean(rmsd(models, means[-1]) ** 2))
    furthest = max(rmsd(np.array(means[k + 1 :]), mean).max() for k, mean in enumerate(means[:-1]))
    rhat = float(np.sqrt(1 + 0.5 * furthest**2 / max(np.mean(variances), 1e-12)))
    return Check("RMSD between ladders", rhat, None, rhat <= limits.rhat)
