"""A run's figures as tables: a header, and rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from remcmpi.sampler.convergence import resultant
from remcmpi_analysis import shape
from remcmpi_analysis.ensemble import Ensemble

_RESTRAINTS = (
    *("dataset", "source", "line", "atoms", "unit", "lower", "upper"),
    *("predicted", "predicted_sd", "violation", "violated", "false"),
)
_RESIDUES = ("chain", "number", "residue", "ordered", "uncertainty", "phi", "psi", "helix", "strand", "coil")
_WEIGHTS = ("dataset", "kind", "used", "mean", "sd", "low", "high", "rhat", "ess", "error", "error_low", "error_high")
_DRAWS = ("sweep", "ladder", "log_posterior", "radius_of_gyration")
_PIECE = 10_000  # sweeps


class Table(NamedTuple):
    header: Sequence[str]
    rows: Iterable[Sequence[Any]]


def is_header(cells: Sequence[str]) -> bool:
    """Whether one of these tables begins so, with no column added."""
    return tuple(cell for cell in cells if not cell.startswith("weight_")) in (_RESTRAINTS, _RESIDUES, _WEIGHTS, _DRAWS)


def _restraints(ensemble: Ensemble) -> Table:
    return Table(_RESTRAINTS, [[row[key] for key in _RESTRAINTS] for row in ensemble.restraint_table()])


def _residues(ensemble: Ensemble) -> Table:
    angles = (np.angle(resultant(np.radians(each)), deg=True) for each in ensemble.ramachandran[:2])
    columns = ensemble.ordered.astype(int), ensemble.uncertainty, *angles, *ensemble.secondary_structure.T
    rows = zip(ensemble.molecule.residues, *columns, strict=True)
    return Table(_RESIDUES, [[r.chain, r.code if r.insertion else r.number, r.name, *rest] for r, *rest in rows])


def _weights(ensemble: Ensemble) -> Table:
    rows = []
    for k, data in enumerate(ensemble.problem.datasets):
        errors = np.quantile(ensemble.draws.weights[..., k] ** -0.5, [0.5, 0.05, 0.95])
        weight = ensemble.dataset_summary(k)["weight"]
        rows.append([data.name, data.kind, data.used, *(weight[key] for key in _WEIGHTS[3:9]), *errors])
    return Table(_WEIGHTS, rows)


def _draws(ensemble: Ensemble) -> Table:
    return Table([*_DRAWS, *(f"weight_{name}" for name in ensemble.datasets)], _draw_rows(ensemble))


def _draw_rows(ensemble: Ensemble) -> Iterator[list[Any]]:
    radii = ensemble.series(partial(shape.radius_of_gyration, ensemble.molecule))
    for start in range(0, ensemble.sweeps, _PIECE):
        density, weights = (ensemble.read(name, start, start + _PIECE)[:, :, 0] for name in ("log_density", "weight"))
        for row, ladder in np.ndindex(density.shape):
            yield [start + row, ladder, density[row, ladder], radii[start + row, ladder], *weights[row, ladder]]


TABLES: dict[str, Callable[[Ensemble], Table]] = {
    "restraints": _restraints,
    "residues": _residues,
    "weights": _weights,
    "draws": _draws,
}
