"""Bayesian inference of biomolecular structure, by replica-exchange Monte Carlo over MPI."""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from remcmpi.errors import InputError
    from remcmpi.formats.wwpdb import fetch_entry
    from remcmpi.runs.interrupts import Interrupted
    from remcmpi.runs.result import Result
    from remcmpi.runs.sampling import sample
    from remcmpi.sampler.model import DataSet, Model, Parameter, Strategy
    from remcmpi.sampler.ranks import world
    from remcmpi.sampler.settings import Settings
    from remcmpi.structure.bundles import anneal_structure, cross_validate, resume_bundles, scan_weights
    from remcmpi.structure.determination import check_data, determine_structure, resume_structure

# Imported on first use: numba alone would triple the time of `remcmpi status`.
_MODULES = {
    "errors": ["InputError"],
    "formats.wwpdb": ["fetch_entry"],
    "runs.interrupts": ["Interrupted"],
    "runs.result": ["Result"],
    "runs.sampling": ["sample"],
    "sampler.model": ["DataSet", "Model", "Parameter", "Strategy"],
    "sampler.ranks": ["world"],
    "sampler.settings": ["Settings"],
    "structure.bundles": ["anneal_structure", "cross_validate", "resume_bundles", "scan_weights"],
    "structure.determination": ["check_data", "determine_structure", "resume_structure"],
}

__all__ = [
    "DataSet",
    "InputError",
    "Interrupted",
    "Model",
    "Parameter",
    "Result",
    "Settings",
    "Strategy",
    "anneal_structure",
    "check_data",
    "cross_validate",
    "determine_structure",
    "fetch_entry",
    "resume_bundles",
    "resume_structure",
    "sample",
    "scan_weights",
    "world",
]


def lazy_exports(package: str, modules: dict[str, list[str]]) -> Callable[[str], Any]:
    """A package's `__getattr__`, which imports a module only when one of its names is asked for."""

    def exported(name: str) -> Any:
        for module, names in modules.items():
            if name in names:
                return getattr(import_module(f"{package}.{module}"), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return exported


__getattr__ = lazy_exports(__name__, _MODULES)
