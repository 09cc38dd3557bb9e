"""The commands' figures, as lines for people to read."""

import math
from collections.abc import Sequence
from typing import Any

Figures = dict[str, Any]

_UNITS = {"jcoupling": "Hz", "rdc": "Hz", "fret": "", "residuals": ""}
_ENDINGS = {
    "converged": "It stopped because it had converged.",
    "sweeps": "It stopped at the sweeps asked for.",
    "time": "It stopped because its time was up.",
    "signal": "It was stopped by a signal.",
    None: "Its job was killed or failed.",
}


def printable(line: str) -> str:
    """Users' file names and labels must not steer the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line)


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def account_lines(account: Figures) -> list[str]:
    datasets = account["datasets"]
    rows: list[list[Any]] = [["data set", "kind", "likelihood", "read", "used", "n/chi2", "Q"]]
    for d in datasets:
        figures = formatted(d.get("weight"), ".1f"), formatted(d.get("q"), ".2f")
        rows.append([d["name"], d["kind"], likelihood(d), d["read"], d["used"], *figures])
    partial = [
        f"n/chi2 of {d['name']} is over {d['scored']} restraints: the structure lacks atoms of the others."
        for d in datasets
        if d.get("scored", d["used"]) < d["used"]
    ]
    head = f"{account['residues']} residues, {account['atoms']} atoms, {account['torsions']} torsions"
    return [head, *account["notes"], "", *table(rows), *partial, *unused_lines(account)]


def status_lines(status: Figures) -> list[str]:
    goal = f" of {status['goal']}" if status["goal"] is not None else ""
    stored = f"{status['sweeps']}{goal} sweeps are stored" if status["warm"] else "In warm-up"
    return [
        f"{stored}, after {status['warmup_sweeps']} sweeps of warm-up and {duration(status['seconds'])} in all.",
        f"{status['replicas']} replicas on {status['ladders']} ladders. {_state(status)}",
    ]


def summary_lines(summary: Figures) -> list[str]:
    from remcmpi_analysis.summarising import verdict

    lines = [*summary.get("notes", []), verdict(summary), _state(summary) + _advice(summary)]
    if summary["sweeps"]:
        lines += [*_weight_lines(summary["datasets"]), *_parameter_lines(summary.get("parameters", [])), ""]
        if "ordered" in summary:
            spread = f"The backbone lies {summary['spread']:.2f} A from its mean."
            lines += [f"Ordered residues: {summary['ordered'] or 'none'}. {spread}"]
            differing = f"The ladders have settled in different backbone states at residues {summary['differing']}."
            lines += [*[differing] * bool(summary["differing"]), *_shape_lines(summary), ""]
        lines += [*_check_lines(summary), *_suspect_lines(summary["datasets"])]
    lines += ["", *_sampling_lines(summary)]
    return lines + (unused_lines(summary) if "unused" in summary else [])


def demo_lines(comparison: Figures) -> list[str]:
    return [
        "",
        "Against the known answer:",
        f"  the mean structure is {comparison['accuracy']:.2f} A from it (backbone RMSD)",
        f"  the inferred weight is {comparison['weight']:.1f} +- {comparison['weight_sd']:.1f},"
        f" and the simulated noise has a weight of {comparison['true_weight']:.1f}",
        f"Open {comparison['report']} in a browser.",
        f"A molecular viewer can lay {comparison['ensemble']} over {comparison['answer']}.",
    ]


def _state(figures: Figures) -> str:
    return "It is running." if figures["running"] else _ENDINGS[figures["ending"]]


def _advice(summary: Figures) -> str:
    if summary["converged"] or summary["running"]:
        return ""
    option = f" --ess {summary['limits']['ess']}" if summary["ending"] == "sweeps" else ""
    return f" `remcmpi resume DIR{option}` goes on." if "residues" in summary else ""


def _shape_lines(summary: Figures) -> list[str]:
    shares = ", ".join(f"{cluster['population']:.0%}" for cluster in summary["clusters"])
    lines = [f"Radius of gyration: {summary['radius_of_gyration']['mean']:.1f} A. Clusters: {shares}."]
    quality = f"Clashes: {summary['clashes']:.1f} in 1,000 atoms."
    if angles := summary["ramachandran"]:
        quality += f" Ramachandran: {angles['favoured']:.1%} favoured, {angles['outliers']:.1%} outliers."
    return [*lines, quality]


def likelihood(data: Figures) -> str:
    return data.get("likelihood", "-") + " + outliers" * data.get("outliers", False)


def _weight_lines(datasets: Sequence[Figures]) -> list[str]:
    rows: list[list[Any]] = [["data set", "likelihood", "used", "weight", "sd", "90% interval", "error", "scale", "Q"]]
    for data in datasets:
        weight = data["weight"]
        interval = "fixed" if weight["fixed"] else f"{significant(weight['low'])} to {significant(weight['high'])}"
        figures = significant(weight["mean"]), significant(weight["sd"], 2), interval, _error(data)
        others = formatted(data.get("scale"), ".3f"), formatted(data.get("q"), ".2f")
        rows.append([data["name"], likelihood(data), data["used"], *figures, *others])
    names = ", ".join(data["name"] for data in datasets if data["weight"]["set_by_prior"])
    flags = [f"Weights that are set largely by their prior, not by the data: {names}."] if names else []
    return ["", *table(rows), *flags] if datasets else []


def _error(data: Figures) -> str:
    error = data["weight"]["mean"] ** -0.5
    if data["kind"] == "dihedral":
        return f"{math.degrees(error):.1f} deg"
    if data.get("likelihood") in ("lognormal", "bounds"):
        return f"{100 * error:.1f} %"
    return f"{significant(error)} {_UNITS.get(data['kind'], 'A')}".rstrip()


def _suspect_lines(datasets: Sequence[Figures]) -> list[str]:
    found = [(data["source"], each) for data in datasets for each in data.get("suspects", [])]
    rows = [["suspect", "where", "limit", "distance", "p(false)"]]
    rows += [
        [s["atoms"], f"{source}:{s['line']}", *(f"{s[key]:.2f}" for key in ("limit", "distance", "probability"))]
        for source, s in found
    ]
    return (
        ["", f"{len(found)} restraints are probably false, and do not hold the structure:", *table(rows)]
        if found
        else []
    )


def _parameter_lines(parameters: Sequence[Figures]) -> list[str]:
    formats = {"mean": ".4g", "sd": ".2g", "low": ".4g", "high": ".4g", "rhat": ".3f", "ess": ".0f"}
    rows = [[p["name"], *(formatted(p[key], form) for key, form in formats.items())] for p in parameters]
    return ["", *table([["parameter", "mean", "sd", "5%", "95%", "R-hat", "ESS"], *rows])] if rows else []


def _check_lines(summary: Figures) -> list[str]:
    limits = summary["limits"]
    rows = [["test", f"R-hat <= {limits['rhat']}", f"ESS >= {limits['ess']}", ""]]
    rows += [
        [c["name"], formatted(c["rhat"], ".3f"), formatted(c["ess"], ".0f"), "ok" if c["passed"] else "FAILED"]
        for c in summary["checks"]
    ]
    return table(rows) if summary["checks"] else ["There are too few sweeps to test for convergence."]


def _sampling_lines(summary: Figures) -> list[str]:
    rungs = len(summary["betas"])
    lines = [
        f"{summary['sweeps']} sweeps after {summary['warmup_sweeps']} of warm-up, with seed {summary['seed']}:"
        f" {summary['gradients']:,} gradients in {duration(summary['seconds'])}.",
        f"{summary['ladders']} ladders of {rungs} rung{'s' * (rungs > 1)},"
        f" down to a power of {summary['betas'][-1]:.3g}:"
        f" communication barrier {summary['barrier']:.2f}, {summary['round_trips']} round trips.",
        *(f"In warm-up, {event}." for event in summary["warmup_events"]),
    ]
    if evidence := summary["log_evidence"]:
        lines.append(f"Log evidence: {formatted(evidence['value'], '.2f')} +- {formatted(evidence['error'], '.2f')}")
    return lines


def unused_lines(account: Figures) -> list[str]:
    lines = [
        f"  {d['source']}: {n:,} of {d['name']} ({why})" for d in account["datasets"] for why, n in d["dropped"].items()
    ]
    lines += [f"  {u['source']}: {u['count']:,} {u['what']} ({u['why']})" for u in account["unused"]]
    return ["", "Not used:", *lines] if lines else []


def formatted(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def significant(value: float, digits: int = 3) -> str:
    """To so many significant digits, without an exponent for the thousands."""
    return format(float(f"{value:.{digits}g}"), "g")


def table(rows: Sequence[Sequence[Any]]) -> list[str]:
    """Without the columns that hold nothing."""
    columns = [column for column in zip(*rows, strict=True) if len(rows) == 1 or set(column[1:]) != {"-"}]
    cells = [[str(cell) for cell in row] for row in zip(*columns, strict=True)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)]).rstrip()
        for row in cells
    ]
