"""A fit's summary as tables of text, for the terminal and the report alike. Row 0 of each is its head."""

import math
from typing import Any

Figures = dict[str, Any]
Rows = list[list[str]]

_BARRIER = {
    "position": "position ({length})",
    "height": "height above the deeper well ({energy})",
    "forward": "forward height ({energy})",
    "backward": "backward height ({energy})",
    "difference": "free-energy difference ({energy})",
    "forward_distance": "forward distance to the top ({length})",
    "backward_distance": "backward distance to the top ({length})",
    "forward_rate": "forward rate (1/s)",
    "backward_rate": "backward rate (1/s)",
    "expected_transitions": "transitions expected",
}


def length_unit(summary: Figures) -> str:
    return summary["unit"] or ("nm" if summary["physical"] else "unit")


def wells(figures: Figures, length: str, energy: str = "kT") -> Rows:
    head = ["well", f"position ({length})", f"free energy ({energy})", "population (%)"]
    return [head] + [
        [str(k), interval(well["position"]), interval(well["free_energy"]), interval(well["population"], 100)]
        for k, well in enumerate(figures["wells"], 1)
    ]


def barriers(figures: Figures, length: str, energy: str = "kT") -> Rows:
    """A column for each barrier, of the summary or of its `physical` or `zero_force`."""
    if not (found := figures["barriers"]):
        return []
    rows = [["barrier", *(f"{k} (wells {k} and {k + 1})" for k in range(1, len(found) + 1))]]
    for key, label in _BARRIER.items():
        if key in found[0]:
            rows.append([label.format(length=length, energy=energy), *(interval(each[key]) for each in found)])
    if "transitions" in found[0]:
        rows.append(["transitions counted", *(f"{each['transitions']:,}" for each in found)])
        rows.append(["probability that it exists", *(f"{each['probability']:.0%}" for each in found)])
    return rows


def linker(summary: Figures, squared: str = "^2") -> Rows:
    area, physical = length_unit(summary) + squared, summary["physical"]
    rows = [
        ["quantity", "mean (90% interval)"],
        [f"linker's stiffness (kT/{area})", interval(summary["linker_stiffness"])],
    ]
    rows += [["linker's stiffness (pN/nm)", interval(physical["linker_stiffness"])]] if physical else []
    diffusions = {area: summary["diffusion"]} | ({f"nm{squared}": physical["diffusion"]} if physical else {})
    for unit, diffusion in diffusions.items():
        rows += [[f"{name}'s diffusion ({unit}/s)", interval(value)] for name, value in diffusion.items()]
    return rows


def interval(value: Figures, factor: float = 1.0) -> str:
    """The mean and its interval.

    >>> interval({"mean": 651.234, "low": 650.81, "high": 651.69})
    '651.23 (650.81 to 651.69)'
    """
    return "{} ({} to {})".format(*rounded(value, factor))


def rounded(value: Figures, factor: float = 1.0) -> list[str]:
    """The mean, low and high, to two digits of the interval's width, or of the low end of a rate that spans decades."""
    mean, low, high = numbers = [factor * value[key] for key in ("mean", "low", "high")]
    largest = max(map(abs, numbers)) or 1.0
    if 0 < 10 * low < high and high > 3 * mean:
        return [format(float(f"{number:.2g}"), "g") for number in numbers]
    places = 1 - math.floor(math.log10(max(high - low, 1e-4 * largest)))
    if 1e-3 <= largest < 1e7:
        return [f"{round(number, places):z,.{max(places, 0)}f}" for number in numbers]
    return [f"{number:.{max(places + math.floor(math.log10(largest)), 1)}e}" for number in numbers]
