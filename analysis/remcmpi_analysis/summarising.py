"""The figures of a run, as plain data."""

from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from remcmpi.runs.result import Result
from remcmpi.store.folder import RunReader
from remcmpi.structure.agreement import mean_structure, rmsd
from remcmpi.structure.archive import KEY
from remcmpi_analysis.ensemble import Ensemble

_MODELS = 200


def summary(folder: str | Path) -> dict[str, Any]:
    """Convergence, sampling and weights; with the spread of a protein, or the parameters of any other model."""
    if KEY in RunReader(folder).description:
        return summarise_ensemble(Ensemble(folder))
    result = Result(folder)
    return result.summary() | {"parameters": result.parameter_summary()}


def summarise_ensemble(ensemble: Ensemble) -> dict[str, Any]:
    figures, account = ensemble.summary(), ensemble.account
    figures.update({name: account[name] for name in ("residues", "unused", "notes")}, ordered=None, spread=None)
    for entry, data in zip(figures["datasets"], account["datasets"], strict=True):
        entry.update(data)
    if not ensemble.sweeps:
        return figures
    for entry in figures["datasets"]:
        if (column := ensemble.columns.get(f"log_scale_{entry['name']}")) is not None:
            entry["scale"] = float(np.exp(ensemble.draws.positions[..., column]).mean())
    models = ensemble.models(min(_MODELS, ensemble.sweeps * ensemble.status.ladders))
    core = models[:, ensemble.core]
    figures.update(ordered=_ranges(ensemble), spread=float(rmsd(core, mean_structure(core)).mean()))
    return figures


def verdict(figures: dict[str, Any]) -> str:
    """One sentence on whether the samples can be trusted."""
    if figures["converged"]:
        return "Converged: the independent ladders agree."
    if not figures["sweeps"]:
        return "NOT CONVERGED: there are no samples yet."
    return "NOT CONVERGED: these samples may not represent the posterior."


def _ranges(ensemble: Ensemble) -> str:
    """The ordered residues, such as "2-8, 12-71"."""
    spans = []
    for ordered, group in groupby(zip(ensemble.ordered, ensemble.molecule.residues, strict=True), lambda pair: pair[0]):
        numbers = [residue.number for _, residue in group]
        if ordered:
            spans.append("-".join(map(str, dict.fromkeys([numbers[0], numbers[-1]]))))
    return ", ".join(spans)
