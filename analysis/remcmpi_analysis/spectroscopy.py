"""The figures of a fit of force-spectroscopy traces, as plain data."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.constants import Boltzmann

from remcmpi.errors import InputError
from remcmpi.formats.csv_writing import write_csv
from remcmpi.smfs.model import Models, Values
from remcmpi.smfs.result import Fit, Measurement, read_fit, read_measurement
from remcmpi_analysis import kinetics, trust
from remcmpi_analysis.landscape import PROMINENCE, Landscape, heights, survey
from remcmpi_analysis.ownership import require_replaceable
from remcmpi_analysis.progress import status

Figures = dict[str, Any]

_NANOMETRES = {"nm": 1.0, "um": 1e3, "m": 1e9, "A": 0.1, None: 1.0}
_DRAWS = 2000  # more would not move a 90% interval
_COLUMNS = ("extension", "free_energy_kT", "low_kT", "high_kT")
_ZERO_FORCE_COLUMNS = ("zero_force_kT", "zero_force_low_kT", "zero_force_high_kT")


def summary(folder: Path) -> Figures:
    """Lengths are in the traces' unit, energies in kT and times in seconds, except within `physical`."""
    return summarise(folder, *read(folder))


def read(folder: Path) -> tuple[Fit, Measurement, Landscape]:
    fit = read_fit(folder)
    fit = fit._replace(posterior=fit.posterior.take(slice(None, None, 1 + (len(fit.posterior.heights) - 1) // _DRAWS)))
    return fit, read_measurement(folder), survey(fit.posterior)


def summarise(folder: Path, fit: Fit, measured: Measurement, found: Landscape) -> Figures:
    models, frames = fit.posterior, [len(trace) for trace in measured.traces]
    figures = status(folder) | {name: getattr(measured, name) for name in ("rate", "unit", "temperature", "force")}
    figures["traces"] = [{"name": name, "frames": n} for name, n in zip(measured.names, frames, strict=True)]
    figures["duration"] = sum(frames) / measured.rate
    # An unstated unit is taken as nm.
    nanometres, kt = _NANOMETRES[measured.unit], Boltzmann * 1e21 * (measured.temperature or 0.0)  # pN nm
    pull = measured.force * nanometres / kt if kt and measured.force is not None else None
    figures |= _in_units(models, found, pull, 1.0, 1.0)
    for barrier, more in zip(figures["barriers"], _crossing(models, found, measured), strict=True):
        barrier |= more
    physical = {"kT": kt, "unit_assumed": measured.unit is None}
    figures["physical"] = physical | _in_units(models, found, pull, nanometres, kt) if kt else None
    return figures | trust.judge(fit, figures) | {"priors": fit.priors}


def export(folder: Path, file: Path) -> list[str]:
    """The profile and its band as CSV, and beside it the profile at zero force if there is one."""
    if file.suffix.lower() != ".csv":
        raise InputError("a fit of traces exports its profile, so the suffix must be .csv", file)
    if not _is_profile(file):
        require_replaceable(file)
    figures = summary(folder)
    header, columns = list(_COLUMNS), list(figures["profile"].values())
    if untilted := figures["zero_force"]:
        header += _ZERO_FORCE_COLUMNS
        columns += [untilted["profile"][key] for key in ("mean", "low", "high")]
    write_csv(file, header, zip(*columns, strict=True))
    unit = figures["unit"] or "the traces' unit"
    return [figures["verdict"], f"the profile and its 90% band, in kT against {unit}.", *figures["warnings"]]


def _is_profile(file: Path) -> bool:
    """Whether it is an earlier export, with no column added."""
    try:
        with file.open(encoding="utf-8", errors="replace") as lines:
            return tuple(lines.readline(200).strip().split(",")) in (_COLUMNS, _COLUMNS + _ZERO_FORCE_COLUMNS)
    except OSError:
        return False


def _in_units(models: Models, found: Landscape, pull: float | None, length: float, energy: float) -> Figures:
    """Where the traces' unit is `length`, and kT is `energy`. `pull` is the force, in kT per the traces' unit."""
    wells, tops = length * found.wells.position, length * found.barriers.position
    levels = energy * found.wells.energy, energy * found.barriers.energy
    distances = {"forward_distance": tops - wells[:, :-1], "backward_distance": wells[:, 1:] - tops}
    diffusion = {"molecule": models.molecule_diffusion, "probe": models.probe_diffusion}
    return {
        "profile": _profile(models, found, 0.0, length, energy),
        "wells": _records({"position": wells, "free_energy": levels[0], "population": found.populations}),
        "barriers": _records({"position": tops, **heights(*levels), **distances}),
        "linker_stiffness": _interval(models.stiffness * energy / length**2),
        "diffusion": {name: _interval(values * length**2) for name, values in diffusion.items()},
        "zero_force": None if pull is None else _untilted(models, found, pull, length, energy),
    }


def _profile(models: Models, found: Landscape, pull: float, length: float, energy: float) -> Figures:
    margin = (found.x[1] - found.x[0]) / 2
    shown = (models.knots[0] - margin < found.x) & (found.x < models.knots[-1] + margin)
    profiles = found.profiles[:, shown] + pull * found.x[shown]
    return {"x": (length * found.x[shown]).tolist(), **_interval(energy * (profiles - profiles.mean(axis=0).min()))}


def _untilted(models: Models, found: Landscape, pull: float, length: float, energy: float) -> Figures:
    levels = (energy * (each.energy + pull * each.position) for each in (found.wells, found.barriers))
    return {"profile": _profile(models, found, pull, length, energy), "barriers": _records(heights(*levels))}


def _crossing(models: Models, found: Landscape, measured: Measurement) -> list[Figures]:
    if len(found.centres) == 1:
        return []
    flux, duration = kinetics.fluxes(models, found.centres), sum(map(len, measured.traces)) / measured.rate
    rates = {
        "forward_rate": flux / found.populations[:, :-1],
        "backward_rate": flux / found.populations[:, 1:],
        "expected_transitions": 2 * flux * duration,
    }
    sides = heights(found.wells.energy, found.barriers.energy)
    exists = (np.minimum(sides["forward"], sides["backward"]) >= PROMINENCE).mean(axis=0)
    counts = kinetics.transitions(measured.traces, measured.rate, models, found)
    return [
        {name: _geometric(values[:, k]) for name, values in rates.items()}
        | {"probability": float(exists[k]), "transitions": count}
        for k, count in enumerate(counts)
    ]


def _records(columns: dict[str, Values]) -> list[Figures]:
    """One for each well or barrier, from arrays of (draws, wells or barriers)."""
    rows = zip(*(values.T for values in columns.values()), strict=True)
    return [dict(zip(columns, map(_interval, row), strict=True)) for row in rows]


def _interval(draws: Values) -> Figures:
    low, high = np.quantile(draws, [0.05, 0.95], axis=0)
    return {"mean": draws.mean(axis=0).tolist(), "low": low.tolist(), "high": high.tolist()}


def _geometric(draws: Values) -> Figures:
    """A rate is exponential in the barrier, so a few draws would make its plain mean."""
    return {name: float(np.exp(value)) for name, value in _interval(np.log(draws)).items()}
