"""Neural posterior estimation, for simulators whose likelihood cannot be computed."""

from typing import TYPE_CHECKING, Any

from remcmpi import lazy_exports
from remcmpi.sbi.extra import require_extra

if TYPE_CHECKING:
    from remcmpi.sbi.estimator import Estimator, MisspecificationWarning, load
    from remcmpi.sbi.prior import Prior
    from remcmpi.sbi.training import train

# Imported on first use, since most of them need torch.
_MODULES = {"estimator": ["Estimator", "MisspecificationWarning", "load"], "prior": ["Prior"], "training": ["train"]}

__all__ = ["Estimator", "MisspecificationWarning", "Prior", "load", "train"]


def __getattr__(name: str) -> Any:
    if name in __all__:
        require_extra()
    return lazy_exports(__name__, _MODULES)(name)
