"""Write a run's report: one HTML file that needs no network."""

from pathlib import Path

from remcmpi.errors import InputError
from remcmpi.formats.replacing import replacing
from remcmpi.runs.result import Result
from remcmpi.store.folder import RunReader
from remcmpi.structure.archive import KEY
from remcmpi_analysis.bundle import Bundle
from remcmpi_analysis.ensemble import Ensemble
from remcmpi_analysis.methods import function, readers
from remcmpi_analysis.report_parts import plots
from remcmpi_analysis.report_parts.minimised import bundle_page
from remcmpi_analysis.report_parts.page import Page, render
from remcmpi_analysis.report_parts.posterior import model_page, protein_page

FILE = "report.html"


def report(folder: str | Path, reference: str | Path | None = None) -> Path:
    """Write `folder`/report.html, and return its path. `reference` is a PDB or mmCIF file to compare with."""
    folder = Path(folder)
    with plots.style():
        page = _page(folder, None if reference is None else Path(reference))
    with replacing(folder / FILE) as partial:
        partial.write_text(render(folder.resolve().name, page), "utf-8", "replace")  # names need not be valid UTF-8
    return folder / FILE


def annealing_page(folder: Path, reference: Path | None = None) -> Page:
    return bundle_page(Bundle(folder), reference)


def _page(folder: Path, reference: Path | None) -> Page:
    run = RunReader(folder)
    method = run.description.get("method")
    if method == "anneal":
        return annealing_page(folder, reference)
    if KEY in run.description and not method:
        return protein_page(Ensemble(run), reference)
    if reference:
        raise InputError("only a protein's `run` or `anneal` can be compared with a reference", folder)
    return function(readers(method, folder).page)(folder) if method else model_page(Result(run))
