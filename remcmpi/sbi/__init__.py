"""Neural posterior estimation, for simulators whose likelihood cannot be computed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from remcmpi.sbi.estimator import Estimator, MisspecificationWarning, load
    from remcmpi.sbi.prior import Prior
    from remcmpi.sbi.training import train

# Imported on first use, since most of them need torch.
_MODULES = {
    "Estimator": "estimator",
    "MisspecificationWarning": "estimator",
    "load": "estimator",
    "Prior": "prior",
    "train": "training",
}

__all__ = ["Estimator", "MisspecificationWarning", "Prior", "load", "train"]


def __getattr__(name: str) -> Any:
    from remcmpi.sbi.extra import require_extra

    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require_extra()
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
