"""Write a run's models to a file that other programs read."""

from pathlib import Path

from remcmpi.errors import InputError
from remcmpi.formats.models import write_coordinates
from remcmpi.formats.records import read_text
from remcmpi_analysis.ensemble import Ensemble
from remcmpi_analysis.summarising import summarise_ensemble, verdict


def export(folder: str | Path, file: str | Path, models: int = 20) -> list[str]:
    """Write up to `models` evenly spaced draws as PDB or mmCIF, by the file's suffix. Returns the file's remarks.

    A run that is still in warm-up gives each ladder's latest state, and the remarks say so.
    """
    file = Path(file)
    if file.is_file() and file.stat().st_size and not _is_export(file):
        raise InputError("exists, and is not an earlier export; remove it, or choose another name", file)
    ensemble = Ensemble(folder)
    available = ensemble.sweeps * ensemble.status.ladders
    points = ensemble.models(min(models, available)) if available else ensemble.latest_states()[:models]
    summary = summarise_ensemble(ensemble)
    remarks = [
        verdict(summary),
        f"{len(points)} {'draws' if available else 'warm-up states'} from {summary['ladders']} ladders, by remcmpi"
        f" {ensemble.store.description['package_version']} with seed {summary['seed']}.",
        *summary["notes"],
    ]
    for data in summary["datasets"] if available else ():
        scale = f", scale {data['scale']:.3f}" if "scale" in data else ""
        remarks.append(f"{data['name']}: {data['used']} restraints, weight {data['weight']['mean']:.3g}{scale}.")
    write_coordinates(file, ensemble.molecule, points, remarks)
    return remarks


def _is_export(file: Path) -> bool:
    return " ladders, by remcmpi " in read_text(file).content
