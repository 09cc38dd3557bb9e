"""The conformation of each particle in cryo-EM images."""

from typing import TYPE_CHECKING

from remcmpi import lazy_exports

if TYPE_CHECKING:
    from remcmpi.cryoem.inference import infer_particles
    from remcmpi.cryoem.simulating import simulate_particles
    from remcmpi.cryoem.training import resume_training, train_estimator

_MODULES = {
    "inference": ["infer_particles"],
    "simulating": ["simulate_particles"],
    "training": ["resume_training", "train_estimator"],
}

__all__ = ["infer_particles", "resume_training", "simulate_particles", "train_estimator"]
__getattr__ = lazy_exports(__name__, _MODULES)
