"""Undo what instruments add to a trace, and the model would take for the molecule's doing."""

import numpy as np
from scipy.ndimage import median_filter

from remcmpi.smfs.model import Values

_WINDOW = 11  # frames, so that a spike may last 5
_SPIKE = 8  # standard deviations of the noise, from its neighbours; and half that from all the states
_MOST_LEVELS = 1000


def cleaned(trace: Values, name: str) -> tuple[Values, list[str]]:
    """With sentences that say what was done."""
    trace, notes = np.asarray(trace, float), []
    smooth = median_filter(trace, _WINDOW, mode="mirror")
    far = _SPIKE * np.quantile(np.abs(trace - smooth), 0.95) / 2
    beyond = (trace < smooth.min() - far / 2) | (trace > smooth.max() + far / 2)
    if far and len(spikes := np.flatnonzero(beyond & (np.abs(trace - smooth) > far))):
        trace = trace.copy()
        trace[spikes] = smooth[spikes]
        notes.append(
            f"{name}: spikes in {len(spikes):,} of its frames, the first in frame {spikes[0] + 1:,}, were replaced by"
            " the median of their neighbours."
        )
    if 2 < len(levels := np.unique(trace)) <= _MOST_LEVELS:  # which would beat against the histograms' bins
        step = np.median(np.diff(levels))
        trace = trace + step * np.random.default_rng(0).uniform(-0.5, 0.5, len(trace))
        if step > 0.3 * np.diff(trace).std():
            notes.append(f"{name} is rounded to steps of {step:.3g}, which is coarse enough to bias the diffusion.")
    return trace, notes
