"""Free-energy profiles from force-spectroscopy traces."""

from typing import TYPE_CHECKING

from remcmpi import lazy_exports

if TYPE_CHECKING:
    from remcmpi.smfs.fitting import fit_traces, infer_traces, resume_fit
    from remcmpi.smfs.simulating import simulate_trace

_MODULES = {"fitting": ["fit_traces", "infer_traces", "resume_fit"], "simulating": ["simulate_trace"]}

__all__ = ["fit_traces", "infer_traces", "resume_fit", "simulate_trace"]
__getattr__ = lazy_exports(__name__, _MODULES)
