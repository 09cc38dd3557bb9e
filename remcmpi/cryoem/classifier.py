"""A trained estimator of conformers: what it says of prepared images, and how well it does on fresh simulations."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from remcmpi import sbi
from remcmpi.cryoem.design import Design
from remcmpi.cryoem.embedding import new_embedding
from remcmpi.cryoem.imaging import clean_images
from remcmpi.cryoem.optics import Floats
from remcmpi.cryoem.preparing import CONDITIONS
from remcmpi.cryoem.result import Assessment
from remcmpi.cryoem.verdicts import Verdicts, joined, projected
from remcmpi.sampler.ranks import world
from remcmpi.sbi.estimator import Estimator
from remcmpi.sbi.networks import best_device

_ASSESSED, _DECOYS, _BATCH, _EXAMPLES = 10_000, 1_000, 250, 12


class Classifier:
    def __init__(self, design: Design, estimator: Estimator) -> None:
        self.design, self._round = design, estimator.rounds[0]

    @classmethod
    def load(cls, folder: Path, design: Design, network: dict[str, int]) -> Classifier:
        return cls(design, sbi.load(folder, new_embedding(design.disc, network), str(best_device(world().rank))))

    def __call__(self, features: Floats) -> Verdicts:
        context, density = self._round.context(features), self._round.network.density
        logs = density.linear(context.clone()).detach().cpu().numpy()  # likelihoods, before the classes' prior
        blank = ~features[:, :-CONDITIONS].any(axis=1)  # as no training image is
        logs[blank, :-1], logs[blank, -1] = 0, 60
        oddness = logs[:, -1] - logsumexp(logs[:, :-1], axis=1, b=1 / (logs.shape[1] - 1))
        return Verdicts(softmax(logs[:, :-1], axis=1), oddness.astype(float), context.cpu().numpy())

    def assess(self, settings: dict[str, Any], seed: int) -> Assessment:
        design, lens, count = self.design, self.design.lens, len(self.design.conformers)
        rng = np.random.default_rng([seed, 1])
        truth = np.r_[rng.integers(count, size=_ASSESSED), np.full(_DECOYS, count)]
        scenes, known, blind = [], [], []
        for index in truth.reshape(-1, _BATCH):
            scene, stack = design.photograph(index, rng)
            scenes.append(scene)
            if len(scenes) == 1:
                examples, whitening = stack[:_EXAMPLES], lens.whitening(stack)
            spectra = lens.spectra(stack, whitening)
            known.append(self(lens.features(spectra, scene.optics)))
            blind.append(self(lens.features(spectra, None)).mean)
        own, truth, both = slice(_ASSESSED), truth[:_ASSESSED], joined(known)
        found = both.take(own)
        passed = np.clip((truth + rng.random(_ASSESSED))[:, None] - np.arange(count), 0, 1)
        axes = np.linalg.eigh(design.conformers[0].T @ design.conformers[0])[1][:, ::-1]
        plane = np.linalg.eigh(np.cov(found.embedding.T))[1][:, :-3:-1]
        projection = np.vstack([plane, -found.embedding.mean(axis=0) @ plane])
        return Assessment(
            settings,
            truth,
            found.mean,
            np.concatenate(blind)[own],
            (found.posterior * passed).sum(axis=1).clip(0, 1),
            found.quantile(0.95) - found.quantile(0.05),
            np.concatenate([scene.snr for scene in scenes])[own],
            np.concatenate([scene.rotation[:, 2] for scene in scenes])[own] @ axes,
            found.oddness,
            both.oddness[_ASSESSED:],
            projected(found.embedding, projection),
            projection,
            examples,
            clean_images(design.conformers, scenes[0].take(slice(_EXAMPLES)), design.pixels, design.pixel_size),
            found.posterior[:_EXAMPLES].astype(float),
        )
