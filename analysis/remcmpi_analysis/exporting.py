"""Write what a folder holds to a file that other programs read."""

from pathlib import Path

import numpy as np

from remcmpi.errors import InputError
from remcmpi.formats.csv_writing import write_csv
from remcmpi.formats.models import holds_models, write_coordinates
from remcmpi.formats.replacing import replacing
from remcmpi.molecule.topology import Molecule
from remcmpi.sampler.convergence import Array
from remcmpi.store.description import read_description
from remcmpi.structure.archive import stored_account, stored_problem
from remcmpi_analysis.ensemble import Ensemble
from remcmpi_analysis.methods import function, readers
from remcmpi_analysis.ownership import MARK, TRAJECTORIES, fingerprint, require_replaceable, topology_of
from remcmpi_analysis.shape import fluctuation
from remcmpi_analysis.summarising import open_run, verdict
from remcmpi_analysis.tables import TABLES

MODELS = 20
_MOST_VALUES = 40_000_000  # in a NetCDF file, which ArviZ loads whole


def export(folder: str | Path, file: str | Path, models: int | None = None, table: str | None = None) -> list[str]:
    """Write `file` in the format of its suffix. Returns remarks: the verdict, what was written, then any others.

    .pdb, .cif, .dcd and .xtc hold up to `models` evenly spaced draws, by default 20; in warm-up, each ladder's latest
    state; of an annealing run, by default every conformer, best first. .nc holds the posterior for ArviZ, .nef the
    restraints as used, and .csv the `table` "restraints" (the default), "residues", "weights" or "draws". A fit of
    force-spectroscopy traces gives its profile, as .csv.
    """
    folder, file = Path(folder), Path(file)
    suffix = file.suffix.lower()
    method = read_description(folder).get("method")
    if method and (own := readers(method, folder).export):
        if models is not None or table is not None:
            raise InputError(
                f"--{'models' if table is None else 'table'} does not apply to a run of `{method}`", folder
            )
        return function(own)(folder, file)
    _check_request(file, models, table)
    for target in [file, topology_of(file)] if suffix in TRAJECTORIES else [file]:
        require_replaceable(target)
    if suffix == ".nef":
        return _export_restraints(folder, file)
    if method == "anneal" and suffix not in (".csv", ".nc"):
        return _export_bundle(folder, file, models)
    if method:
        formats = ".pdb, .cif, .dcd, .xtc or .nef" if method == "anneal" else ".nef"
        raise InputError(f"`{method}` gives no posterior samples, so it can be exported only as {formats}", folder)
    if suffix == ".nc":
        return _export_posterior(folder, file)
    if suffix == ".csv":
        return _export_table(Ensemble(folder), file, table or "restraints")
    return _export_draws(Ensemble(folder), file, models or MODELS)


def _check_request(file: Path, models: int | None, table: str | None) -> None:
    suffix = file.suffix.lower()
    if not holds_models(file) and suffix not in (*TRAJECTORIES, ".nc", ".csv", ".nef"):
        raise InputError("the format follows the suffix, which must be .pdb, .cif, .dcd, .xtc, .nc, .csv or .nef", file)
    if models is not None and models < 1:
        raise InputError(f"models must be at least 1, not {models}")
    if table is not None and table not in TABLES:
        raise InputError(f"--table: {table!r} is not one of {', '.join(TABLES)}")
    if table is not None and suffix != ".csv":
        raise InputError("a table can only be written as .csv", file)


def _export_draws(ensemble: Ensemble, file: Path, count: int) -> list[str]:
    available = ensemble.sweeps * ensemble.status.ladders
    points = ensemble.models(min(count, available)) if available else ensemble.latest_states()[:count]
    remarks = [
        verdict({"converged": ensemble.converged, "sweeps": ensemble.sweeps}),
        f"{len(points)} {'draws' if available else 'warm-up states'} from {ensemble.status.ladders} ladders, by remcmpi"
        f" {ensemble.run.description['package_version']} with seed {ensemble.settings.seed}.",
        *ensemble.account["notes"],
    ]
    if not available:
        return _write_models(file, ensemble.molecule, points, remarks, None)
    for k, data in enumerate(ensemble.problem.datasets):
        weight, scale = ensemble.draws.weights[..., k].mean(), ensemble.nuisances(data.name).get("scale")
        scaled = "" if scale is None else f", scale {scale:.3f}"
        remarks.append(f"{data.name}: {data.used} restraints, weight {weight:.3g}{scaled}.")
    remarks.append("B-factors are 8 pi^2 / 3 times each atom's posterior mean square fluctuation.")
    return _write_models(file, ensemble.molecule, points, remarks, ensemble.atom_uncertainty)


def _export_bundle(folder: Path, file: Path, count: int | None) -> list[str]:
    from remcmpi_analysis.bundle import Bundle

    bundle = Bundle(folder)
    points = bundle.models(count and min(count, bundle.size))
    remarks = [
        *bundle.remarks(count),
        f"B-factors show the spread of the {len(points)} written here, not an uncertainty.",
    ]
    return _write_models(file, bundle.molecule, points, remarks, fluctuation(points))


def _write_models(file: Path, molecule: Molecule, points: Array, remarks: list[str], spread: Array | None) -> list[str]:
    b_factors = None if spread is None else 8 * np.pi**2 / 3 * spread**2
    if file.suffix.lower() not in TRAJECTORIES:
        write_coordinates(file, molecule, points, [*remarks, MARK], b_factors)
        return remarks
    from remcmpi_analysis.trajectory import write_trajectory

    with replacing(file) as partial:
        write_trajectory(partial, file.suffix.lower(), molecule, points)
        write_coordinates(topology_of(file), molecule, points[:1], [*remarks, fingerprint(partial), MARK], b_factors)
    return [remarks[0], f"{remarks[1]} The topology is {topology_of(file).name}.", *remarks[2:]]


def _export_table(ensemble: Ensemble, file: Path, table: str) -> list[str]:
    ensemble.require_samples()
    said = verdict({"converged": ensemble.converged, "sweeps": ensemble.sweeps})
    write_csv(file, *TABLES[table](ensemble))
    return [said, f"the table of {table}."]


def _export_posterior(folder: Path, file: Path) -> list[str]:
    run = open_run(folder)
    run.require_samples()
    step = 1 + run.sweeps * run.status.ladders * run.draws.positions.shape[-1] // _MOST_VALUES
    remarks = [
        verdict({"converged": run.converged, "sweeps": run.sweeps}),
        f"{len(range(0, run.sweeps, step))} of {run.sweeps} draws from each of {run.status.ladders} ladders.",
    ]
    tree = run.to_datatree(step)
    tree.attrs["remarks"] = " ".join([*remarks, MARK])
    with replacing(file) as partial:
        tree.to_netcdf(partial, engine="h5netcdf")
    return remarks


def _export_restraints(folder: Path, file: Path) -> list[str]:
    from remcmpi_analysis.restraint_lists import write_restraints

    problem = stored_problem(folder, stored_account(folder, read_description(folder)))
    remarks = ["These are inputs: no inferred weight or scale is applied.", "the sequence and the restraints as used."]
    return [remark for remark in write_restraints(file, problem, [*remarks, MARK]) if remark != MARK]
