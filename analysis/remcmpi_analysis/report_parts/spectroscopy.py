"""The page of a fit of force-spectroscopy traces."""

from pathlib import Path

import numpy as np

from remcmpi.smfs.model import Models
from remcmpi.smfs.result import Fit, Measurement
from remcmpi.store.folder import RunReader
from remcmpi_analysis import spectroscopy, trust
from remcmpi_analysis import spectroscopy_tables as tables
from remcmpi_analysis.landscape import PROMINENCE, Landscape
from remcmpi_analysis.report_parts import plots, provenance, traces, training
from remcmpi_analysis.report_parts.page import Figures, Page, Plot, Section, Table, Verdict, counted, figure

_SHOWN = 3  # measured traces
_UNTRUSTED = "The model does not fit the traces, so these numbers cannot be trusted."
_ASPECTS = {"histogram": "distribution of the extension", "dynamics": "motion, over all lags", "drift": "drift"}


def page(folder: Path) -> Page:
    fit, measured, found = spectroscopy.read(folder)
    figures, run = spectroscopy.summarise(folder, fit, measured, found), RunReader(folder)
    results = [_profile(figures, fit, found), _barriers(figures), _linker(figures, fit.posterior), *_physical(figures)]
    comparison = _comparison(figures, fit, measured)
    if figures["fits_data"]:
        sections = [*results, comparison]
    else:
        sections = [comparison, *(each._replace(blocks=[_UNTRUSTED, *each.blocks]) for each in results)]
    sections += [
        training.section(run.progress.get("history", []), trust.in_words(figures["coverage"])),
        _inputs(figures),
        *([provenance.settings(run.description, {})] if "plan" in run.description else []),
    ]
    subject = (
        f"Free-energy profile from {counted(len(measured.traces), 'trace')}:"
        f" {figure(figures['duration'])} s at {measured.rate:,g} Hz"
    )
    # A section that rests on samples would be marked as not converged, which is not what a poor fit is.
    sections = [each._replace(sampled=False) for each in sections]
    return Page(subject, _verdict(figures), sections, _key_figures(figures))


def _verdict(figures: Figures) -> Verdict:
    findings, advice = [*figures["failures"], *figures["warnings"], *figures["notes"]], []
    if not figures["fits_data"]:
        advice.append(("See below where the simulations depart from the measurement.", ""))
        advice.append(("If the traces drift or the force changes, fit a steady stretch of them.", ""))
        return Verdict(
            "bad", "The model does not fit these traces, so the numbers cannot be trusted.", findings, advice
        )
    if any(barrier["transitions"] < trust.FEW for barrier in figures["barriers"]):
        advice.append(("Record for longer, or pool traces at the same force:", "remcmpi smfs fit TRACE TRACE..."))
    advice.append(("Take the profile and its band to your own plots:", "remcmpi export DIR profile.csv"))
    passed = "Traces simulated from the posterior pass for the measured ones in distribution, motion and drift."
    return Verdict("doubt" if figures["warnings"] else "good", figures["verdict"], [passed, *findings], advice)


def _key_figures(figures: Figures) -> list[tuple[str, str]]:
    if not figures["fits_data"]:
        return [(f"{len(figures['failures'])} of {len(figures['aspects'])}", "tests of the model fail")]
    stiffness = (figures["physical"] or figures)["linker_stiffness"]
    unit = "pN/nm" if figures["physical"] else f"kT/{tables.length_unit(figures)}²"
    shown = [_key(stiffness, unit, "linker's stiffness")]
    if not (barriers := figures["barriers"]):
        return [("1 well", "and no barrier"), *shown]
    number, highest = max(enumerate(barriers, 1), key=lambda pair: pair[1]["height"]["mean"])
    return [
        _key(highest["height"], "kT", f"barrier {number} of {len(barriers)}" if barriers[1:] else "barrier"),
        _key(highest["difference"], "kT", "free-energy difference"),
        _key(highest["forward_rate"], "/s", "forward rate"),
        (f"{highest['transitions']:,}", "transitions counted"),
        *shown,
    ]


def _key(value: Figures, unit: str, label: str) -> tuple[str, str]:
    mean, low, high = (number.replace("-", "\N{MINUS SIGN}") for number in tables.rounded(value))
    return f"{mean} {unit}", f"{label} " + f"({low} to {high})".replace(" ", "\N{NO-BREAK SPACE}")


def _profile(figures: Figures, fit: Fit, found: Landscape) -> Section:
    length = tables.length_unit(figures)
    text = (
        "The molecule's own free energy, at the force of the experiment. Thin lines are single draws. The dots are what"
        " the histogram alone suggests: the linker blurs it, and so lowers its barriers. Here and below, brackets hold"
        " the central 90% interval."
    )
    shown = traces.profile(figures, found, fit.curves, length)
    return Section("Profile", [text, [shown], _table(tables.wells(figures, length))])


def _barriers(figures: Figures) -> Section:
    if not figures["barriers"]:
        return Section("Barriers and rates", ["The profile has a single well, so there is no barrier and no rate."])
    text = (
        "Forward is toward larger extension. The rates are those of this instrument, whose probe slows the molecule."
        " The count leaves out visits too brief to be told from the linker's noise, so it can fall short of what the"
        f" model expects. A barrier exists in a draw if it rises {PROMINENCE} kT above both of its wells."
    )
    return Section("Barriers and rates", [text, _table(tables.barriers(figures, tables.length_unit(figures)))])


def _linker(figures: Figures, models: Models) -> Section:
    area, priors = f"{tables.length_unit(figures)}²", figures["priors"]
    draws = {
        "Linker's stiffness": (models.stiffness, priors["stiffness"], f"kT/{area}"),
        "Molecule's diffusion": (models.molecule_diffusion, priors["molecule_diffusion"], f"{area}/s"),
        "Probe's diffusion": (models.probe_diffusion, priors["probe_diffusion"], f"{area}/s"),
    }
    text = "Each posterior is drawn over the grey range of its prior. One that piles up at an end is only a bound."
    return Section("Linker and diffusion", [text, traces.within_priors(draws), _table(tables.linker(figures, "²"))])


def _physical(figures: Figures) -> list[Section]:
    if not (physical := figures["physical"]):
        return []
    text = f"At {figures['temperature']:g} K, kT is {physical['kT']:.3f} pN nm."
    rows = tables.wells(physical, "nm", "pN nm"), tables.barriers(physical, "nm", "pN nm")
    sections = [Section("In pN and nm", [text, *map(_table, rows)])]
    if figures["zero_force"]:
        text = (
            f"The profile with the work of {figures['force']:g} pN added back. Heights are between the same positions"
            " as under force, which are dotted for the wells, and a negative one means that the state needs the force"
            " to exist. They still hold the cost of stretching what unfolds."
        )
        both = tables.barriers(figures["zero_force"], "") + tables.barriers(physical["zero_force"], "", "pN nm")[1:]
        shown = traces.untilted(figures, tables.length_unit(figures))
        sections.append(Section("At zero force", [text, [shown], _table(both)]))
    return sections


def _comparison(figures: Figures, fit: Fit, measured: Measurement) -> Section:
    length, level = tables.length_unit(figures), figures["level"]
    rows = [
        [_ASPECTS.get(name, name), f"{p:.2g}", "FAILED" if p <= level and not figures["fits_data"] else "passed"]
        for name, p in figures["aspects"].items()
    ]
    text = (
        "Black is measured, and orange is simulated from the posterior. Where the model fits, the black curve could"
        f" pass for an orange one. A test fails when less than {100 * level:.2g}% of simulations are as odd."
    )
    about = (
        "A simulation should have the character of the measurement, but it makes its transitions at other times."
        " The last plot takes the liveliest stretch of each."
    )
    about += f" The {_SHOWN} longest measured traces are shown." * (len(measured.traces) > _SHOWN)
    blocks = text, traces.statistics(fit.curves, length), Table(["test", "p-value", "outcome"], rows), about
    return Section("Simulated against measured", [*blocks, _traces(fit, measured, length)])


def _traces(fit: Fit, measured: Measurement, length: str) -> list[Plot]:
    longest = sorted(zip(measured.names, measured.traces, strict=True), key=lambda pair: -len(pair[1]))[:_SHOWN]
    rows = [(f"Measured: {plots.label(name)}", trace, traces.MEASURED) for name, trace in longest]
    rows += [("Simulated", trace, traces.SIMULATED) for trace in fit.examples[: 2 if len(rows) == 1 else 1]]
    low, high = min(row[1].min() for row in rows), max(row[1].max() for row in rows)
    limits = np.array([len(rows[0][1]) / measured.rate, low, high])
    shown = [traces.whole(*row, measured.rate, limits, length) for row in rows]
    return [*shown, traces.zoom(rows[0][1], fit.examples[0], measured.rate, length)]


def _inputs(figures: Figures) -> Section:
    length, priors = tables.length_unit(figures), figures["priors"]
    units = {"extension": length, "stiffness": f"kT/{length}²"}
    units |= dict.fromkeys(("molecule_diffusion", "probe_diffusion"), f"{length}²/s")
    rows = [
        [f"{trust.QUANTITIES.get(key, key)} ({unit})", " to ".join(figure(end, 4) for end in priors[key])]
        for key, unit in units.items()
    ]
    rows += [["knots of the profile", priors["knots"]], ["sd of their heights (kT)", figure(priors["height_sd"])]]
    files = [[t["name"], f"{t['frames']:,}", figure(t["frames"] / figures["rate"])] for t in figures["traces"]]
    origin = f"The estimator, and so the priors, came from {figures['estimator']}." if "estimator" in figures else ""
    listed = Table(["trace", "frames", "seconds"], files, folded="All traces" * (len(files) > 10))
    return Section("Traces and priors", [origin, listed, Table(["quantity", "prior"], rows)])


def _table(rows: tables.Rows) -> Table:
    return Table(rows[0] if rows else [], rows[1:])
