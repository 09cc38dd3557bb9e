"""The figures of a run, as plain data."""

from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from remcmpi.molecule.sequence import IONS
from remcmpi.runs.result import Result
from remcmpi.store.description import read_description
from remcmpi.store.folder import RunReader
from remcmpi.structure.agreement import mean_structure, rmsd
from remcmpi.structure.archive import KEY
from remcmpi.structure.differences import differing_residues
from remcmpi.structure.scoring import q_factor
from remcmpi_analysis.ensemble import Ensemble
from remcmpi_analysis.fit import suspects
from remcmpi_analysis.methods import function, readers
from remcmpi_analysis.quality import clashes
from remcmpi_analysis.shape import radius_of_gyration

_CLASH_MODELS = 40


def summary(folder: str | Path) -> dict[str, Any]:
    """Convergence, sampling and weights; with the spread of a protein, or the parameters of any other model.

    A folder that was made by another `method`, such as annealing or a fit of traces, has that method's own figures.
    """
    if method := read_description(Path(folder)).get("method"):
        return function(readers(method, Path(folder)).summary)(Path(folder))
    run = open_run(folder)
    if isinstance(run, Ensemble):
        return summarise_ensemble(run)
    return run.summary() | {"parameters": run.parameter_summary()}


def open_run(folder: str | Path) -> Result:
    """An `Ensemble` if the run is a protein's, so that its convergence is judged as the run itself judged it."""
    run = RunReader(folder)
    return Ensemble(run) if KEY in run.description else Result(run)


def annealing_summary(folder: Path) -> dict[str, Any]:
    from remcmpi_analysis.bundle import Bundle

    return Bundle(folder).summary()


def summarise_ensemble(ensemble: Ensemble) -> dict[str, Any]:
    figures, account = ensemble.summary(), ensemble.account
    figures.update({name: account[name] for name in ("residues", "prior", "unused", "notes")})
    figures |= dict.fromkeys(
        ("ordered", "spread", "differing", "radius_of_gyration", "clusters", "ramachandran", "clashes")
    )
    for entry, data in zip(figures["datasets"], account["datasets"], strict=True):
        entry.update(data)
    if not ensemble.sweeps:
        return figures
    for entry, fit in zip(figures["datasets"], ensemble.fits, strict=True):
        entry.update(ensemble.nuisances(entry["name"]))
        if fit.data.kind == "rdc":
            entry["q"] = q_factor(fit.residuals, fit.data)
        if fit.data.outliers:
            entry["suspects"] = suspects(ensemble.molecule, fit)
    return figures | _shape(ensemble)


def _shape(ensemble: Ensemble) -> dict[str, Any]:
    models = ensemble.sample
    core, radii = models[:, ensemble.core], radius_of_gyration(ensemble.molecule, models)
    shares = dict(zip(("favoured", "allowed", "outliers"), ensemble.ramachandran[2:], strict=True))
    return {
        "ordered": _ranges(ensemble, ensemble.ordered),
        "spread": float(rmsd(core, mean_structure(core)).mean()),
        "differing": _ranges(ensemble, differing_residues(ensemble.molecule, ensemble.draws)),
        "radius_of_gyration": {"mean": float(radii.mean()), "sd": float(radii.std())},
        "clusters": [cluster._asdict() | {"ladders": list(cluster.ladders)} for cluster in ensemble.clusters],
        "ramachandran": None if np.isnan(shares["favoured"]) else shares,
        "clashes": float(clashes(ensemble.molecule, ensemble.models(min(_CLASH_MODELS, len(models)))).mean()),
    }


def verdict(figures: dict[str, Any]) -> str:
    """One sentence on whether the samples can be trusted."""
    if figures["converged"]:
        return "Converged: the independent ladders agree."
    if not figures["sweeps"]:
        return "NOT CONVERGED: there are no samples yet."
    return "NOT CONVERGED: these samples may not represent the posterior."


def _ranges(ensemble: Ensemble, chosen: NDArray[np.bool_]) -> str:
    """The chosen residues, such as "2-8, 12-71", or "A 2-8, B 3-8" where there are several chains."""
    pairs = list(zip(chosen, ensemble.molecule.residues, strict=True))
    several, spans = len({residue.chain for _, residue in pairs if residue.name not in IONS}) > 1, []
    for (wanted, chain), group in groupby(pairs, lambda pair: (pair[0], pair[1].chain)):
        codes = [residue.code for _, residue in group]
        if wanted:
            spans.append(f"{chain} " * several + "-".join(dict.fromkeys([codes[0], codes[-1]])))
    return ", ".join(spans)
