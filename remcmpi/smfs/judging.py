"""Apply an estimator to traces, and compare them with traces simulated from their posterior."""

import numpy as np

from remcmpi.sbi.checks import p_values
from remcmpi.sbi.estimator import LEVEL, Estimator
from remcmpi.smfs.design import LINKER, MOST_FRAMES, Design, Frame, affordable
from remcmpi.smfs.integrator import simulate
from remcmpi.smfs.model import Values
from remcmpi.smfs.result import Curves, Fit, Measurement
from remcmpi.smfs.summaries import EDGES, LAGS, Tally, aspects, joined

_DRAWS, _REPLICAS, _SHOWN = 2000, 448, 100
_LEVEL = 0.005  # an aspect fails if it is odder than every replica's
_EDGE = 0.03  # of a prior's range


def judge(estimator: Estimator, measurement: Measurement, seed: int) -> Fit:
    design, frame = Design(**estimator.about["design"]), Frame.of(measurement.traces)
    rng, units = np.random.default_rng(seed), (*frame, 1 / measurement.rate)
    observed = design.summaries(frame.tally(measurement.traces))
    chosen = estimator.round_for(observed)
    theta = chosen.prior.natural(chosen.free_draws(observed, _DRAWS, rng)[:, 0])
    posterior = design.models(theta)

    lengths = affordable([len(trace) for trace in measurement.traces])
    measured = frame.tally([trace[:length] for trace, length in zip(measurement.traces, lengths, strict=False)])
    replicas = design.simulate(posterior.take(slice(_REPLICAS)), lengths, rng)
    ours, theirs = aspects(measured), aspects(replicas)
    odds = {name: float(p_values(theirs[name], ours[name])[0]) for name in ours}
    checks = {
        "fits_data": min(odds.values()) > _LEVEL,
        "aspects": odds,
        "level": _LEVEL,
        "at_edge": _at_edge(design, theta),
        "notes": _notes(design, measurement, estimator.p_value(observed)),
    }
    examples = simulate(posterior.take(slice(3)).rescaled(*units), max(lengths), 1 / measurement.rate, rng)
    curves = _curves(joined([measured, Tally(*(field[:_SHOWN] for field in replicas))]), frame, measurement.rate)
    return Fit(
        posterior.rescaled(*units), curves, examples, checks, chosen.coverage, design.printed(frame, measurement.rate)
    )


def _at_edge(design: Design, theta: Values) -> list[str]:
    """Those with over a tenth of their posterior in the last sliver of their prior."""
    places = {name: design.prior().parameters[name].cdf(theta[:, k]) for k, name in enumerate(LINKER)}
    return [name for name, each in places.items() if max(np.mean(each < _EDGE), np.mean(each > 1 - _EDGE)) > 0.1]


def _notes(design: Design, measurement: Measurement, p_value: float) -> list[str]:
    frames, trained, notes = sum(map(len, measurement.traces)), sum(design.lengths), list(measurement.notes)
    if p_value <= LEVEL:
        notes.append(f"The traces are unlike those of the training (p = {p_value:.2g}), so the network extrapolates.")
    if frames > 1.2 * trained:
        notes.append(
            f"The estimator knows traces of {trained:,} frames, not {frames:,}: the intervals are wider than need be."
        )
    if frames > MOST_FRAMES:
        notes.append(f"Only the first {MOST_FRAMES:,} frames are compared with simulated traces.")
    return notes


def _curves(counted: Tally, frame: Frame, rate: float) -> Curves:
    edges, usable = frame.centre + frame.half_range * EDGES, counted.pairs[0] > 0
    densities = counted.histograms[:, 0] / counted.frames[:, None] / np.diff(edges)
    displacements = counted.displacements[:, usable]
    correlations = 1 - displacements / (2 * counted.variance[:, None])
    return Curves(edges, densities, LAGS[usable] / rate, correlations, displacements * frame.half_range**2)
