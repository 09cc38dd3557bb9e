"""A protein's run, as coordinates."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from remcmpi.errors import InputError
from remcmpi.molecule.kinematics import coordinates
from remcmpi.runs.result import Result
from remcmpi.sampler.convergence import Array
from remcmpi.store.folder import RunReader
from remcmpi.structure.agreement import backbone_atoms, core_residues, judge_structure, ordered_residues, superpose
from remcmpi.structure.archive import stored_account, stored_problem
from remcmpi.structure.draws import spaced_draws
from remcmpi_analysis import mixing, predictive, quality, shape
from remcmpi_analysis.clustering import Cluster, find_clusters
from remcmpi_analysis.fit import Fit, fits
from remcmpi_analysis.violations import predictions, restraint_rows

MOST_MODELS = 9999  # a PDB file can number no more
DRAWS = 200  # on which figures of the coordinates rest
_PIECE = 2_000_000  # atoms, whose coordinates are held at once
_NUISANCES = (
    *("log_scale", "scale", "log_false_share", "log_forster_radius", "log_linker"),
    *("karplus_a", "karplus_b", "karplus_c"),
)


class Ensemble(Result):
    """A `Result` that knows its molecule and its data."""

    def __init__(self, folder: str | Path | RunReader) -> None:
        self.run = folder if isinstance(folder, RunReader) else RunReader(folder)
        self.folder = self.run.folder
        self.account = stored_account(self.folder, self.run.description)
        self.problem = stored_problem(self.folder, self.account)
        self.molecule = self.problem.molecule
        super().__init__(self.run, partial(judge_structure, self.molecule))

    @cached_property
    def ordered(self) -> NDArray[np.bool_]:
        """(residues,) those whose backbone torsions are well defined."""
        return ordered_residues(self.molecule, self.draws.positions[..., : len(self.molecule.torsion_names)])

    @cached_property
    def core(self) -> NDArray[np.bool_]:
        """(atoms,) N, CA and C of the ordered residues, or of all if there are hardly any."""
        return backbone_atoms(self.molecule, core_residues(self.ordered))

    def latest_states(self) -> Array:
        """(ladders that have a start, atoms, 3) where rung 0 stood at the last checkpoint. These are no posterior."""
        checkpoint = RunReader(self.folder).checkpoint()
        rows = checkpoint["position"][:: len(checkpoint["acceptance"])] if checkpoint else np.zeros((0, 1))
        if not rows.any():
            raise InputError("the run has no samples yet, and not even a start", self.folder)
        points = coordinates(self.molecule, rows[rows.any(1)])
        return superpose(points, points[0], backbone_atoms(self.molecule, np.ones(len(self.molecule.residues), bool)))

    def spaced_draws(self, count: int, column: str = "position") -> Array:
        """(at most count, ...) evenly spaced, from each ladder in turn: the parameters, or another stored column."""
        return spaced_draws(self, count, column)

    def models(self, count: int) -> Array:
        """(count, atoms, 3) in angstrom: evenly spaced draws, superposed on the core."""
        self.require_samples()
        most = min(self.sweeps * self.status.ladders, MOST_MODELS)
        if not 1 <= count <= most:
            raise InputError(f"models must be from 1 to {most} for this run, not {count}", self.folder)
        points = coordinates(self.molecule, self.spaced_draws(count))
        return superpose(points, points[0] - points[0, self.core].mean(0), self.core)

    @cached_property
    def sample(self) -> Array:
        """(at most 200, atoms, 3) the models on which the figures below rest. Model k is from ladder k % ladders."""
        models = self.models(min(DRAWS, self.sweeps * self.status.ladders))
        return superpose(models, models.mean(0), self.core)

    def series(self, measure: Callable[[NDArray[np.float32]], Array], step: int = 1) -> Array:
        """(draws, ladders, ...) any measure of coordinates (draws, ladders, atoms, 3), taken a piece at a time."""
        self.require_samples()
        if step < 1:
            raise InputError(f"step must be at least 1, not {step}")
        span = step * max(1, _PIECE // (self.status.ladders * len(self.molecule.names)))
        pieces = (self.read("position", start, start + span, step) for start in range(0, self.sweeps, span))
        return np.concatenate([measure(coordinates(self.molecule, piece)) for piece in pieces])

    @cached_property
    def atom_uncertainty(self) -> Array:
        """(atoms,) the RMS fluctuation in angstrom, after superposition on the core."""
        return shape.fluctuation(self.sample)

    @cached_property
    def uncertainty(self) -> Array:
        """(residues,) that of CA."""
        return shape.by_residue(self.molecule, self.atom_uncertainty)

    @cached_property
    def radius_of_gyration(self) -> Array:
        """(draws, ladders) of the heavy atoms in angstrom, at every `step`-th sweep."""
        return self.series(partial(shape.radius_of_gyration, self.molecule), self.step)

    def reference(self, path: str | Path, residues: shape.Residues | None = None) -> shape.Reference:
        """A file's first model, over N, CA and C of the core or of the residues with these numbers."""
        chosen = core_residues(self.ordered) if residues is None else shape.choose_residues(self.molecule, residues)
        return shape.read_reference(path, self.molecule, chosen)

    def rmsd_to(self, reference: str | Path, residues: shape.Residues | None = None, step: int | None = None) -> Array:
        """(draws, ladders) backbone RMSD in angstrom, at every `step`-th sweep: by default the run's own `step`."""
        return self.series(self.reference(reference, residues).rmsd, self.step if step is None else step)

    def accuracy(self, reference: str | Path, residues: shape.Residues | None = None) -> float:
        """The backbone RMSD of the mean structure, in angstrom."""
        return self.reference(reference, residues).accuracy(self.sample)

    @cached_property
    def clusters(self) -> list[Cluster]:
        """Distinct conformations of the core, the most populated first. Representatives index `sample`."""
        return find_clusters(self.sample[:, self.core], np.arange(len(self.sample)) % self.status.ladders)

    @cached_property
    def secondary_structure(self) -> Array:
        """(residues, 3) the shares of helix, strand and coil."""
        return quality.secondary_structure(self.molecule, self.sample)

    @cached_property
    def ramachandran(self) -> quality.Ramachandran:
        return quality.ramachandran(self.molecule, self.sample)

    @cached_property
    def clashes(self) -> Array:
        """(models,) serious overlaps per 1,000 atoms."""
        return quality.clashes(self.molecule, self.sample)

    @cached_property
    def fits(self) -> list[Fit]:
        """Each data set's residuals and outlier probabilities."""
        return fits(self.problem, self.spaced_draws(DRAWS))

    def nuisances(self, dataset: str) -> dict[str, float]:
        """Their posterior means, such as "scale" for the parameter log_scale_noe."""
        means = {}
        for name in _NUISANCES:
            if (column := self.columns.get(f"{name}_{dataset}")) is not None:
                values = self.draws.positions[..., column]
                means[name.removeprefix("log_")] = float(np.mean(np.exp(values) if name.startswith("log_") else values))
        return means

    def restraint_table(self) -> list[dict[str, Any]]:
        """For each restraint: its limits, what is `predicted`, its `violation`, and how probably it is `false`."""
        predicted, weights = predictions(self.problem, self.spaced_draws(DRAWS)), self._spaced_weights(DRAWS)
        datasets = zip(self.fits, predicted, weights, strict=True)
        return [row for dataset in datasets for row in restraint_rows(self.molecule, *dataset)]

    def log_likelihoods(self, draws: int = DRAWS) -> list[tuple[Fit, Array]]:
        """Each data set's fit, with its pointwise log likelihoods (draws, restraints)."""
        parameters, result = self.spaced_draws(draws), []
        for fit, weights in zip(fits(self.problem, parameters), self._spaced_weights(draws), strict=True):
            column = self.columns.get(f"log_false_share_{fit.data.name}")
            shares = np.zeros(len(parameters)) if column is None else np.exp(parameters[:, column])
            result.append((fit, predictive.log_likelihoods(fit, weights, shares)))
        return result

    def leave_one_out(self, draws: int = 1000) -> list[dict[str, Any]]:
        """For each data set: `name`, `elpd`, its `error`, and the counts of `pareto_k`. Empty below 100 draws."""
        self.require_samples()
        if min(draws, self.sweeps * self.status.ladders) < predictive.FEWEST_DRAWS:
            return []
        return [predictive.score(*dataset) for dataset in self.log_likelihoods(draws)]

    def traces(self, most: int = 1000) -> mixing.Traces:
        """The weights and the log posterior of each ladder, thinned to at most `most` sweeps."""
        return mixing.traces(self, most)

    def replica_paths(self, most: int = 1000) -> mixing.Paths:
        """The rung of each walker, thinned likewise."""
        return mixing.replica_paths(self, most)

    def diagnostics(self) -> list[dict[str, Any]]:
        """`name`, `mean`, `sd`, `rhat` and `ess` of the global quantities. `parameter_summary` has each torsion's."""
        weights = {f"weight of {name}": self.draws.weights[..., k] for k, name in enumerate(self.datasets)}
        others = {"log posterior": self.draws.log_posterior, "radius of gyration": self.radius_of_gyration}
        return mixing.diagnostics(weights | others)

    def _spaced_weights(self, count: int) -> Array:
        """(data sets, draws)"""
        return self.spaced_draws(count, "weight")[:, 0].T
