"""What `remcmpi cryo` is measured against: cryoSBI's two networks, and the likelihood summed over a grid of poses."""

import itertools
import time
from functools import partial
from typing import NamedTuple

import common  # noqa: F401 - puts the tests on the path
import numba
import numpy as np
import plain_images
import torch
import zuko
from scipy.spatial.transform import Rotation
from scipy.special import logsumexp, ndtri
from torch import nn

SPACING = 1 / 512  # of the conformers' tabulated transforms, in cycles an angstrom
FINEST, COARSE = 7.0, 16.0  # angstrom: the resolutions of the sum, and of the search for where to sum
CUBE_CELLS = 24  # along each edge: 55,296 rotations, at most 9.5 degrees apart
CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))


class Tutorial(NamedTuple):
    """cryoSBI's tutorial network. Calling it on images (n, 64, 64) gives their posterior means (n,), in conformers."""

    embedding: nn.Module
    flow: nn.Module
    middle: float
    images_used: int

    @torch.inference_mode()
    def __call__(self, images):
        quantiles = torch.tensor(ndtri((np.arange(64) + 0.5) / 64), dtype=torch.float32)[:, None, None]
        means = []
        for batch in torch.as_tensor(images).split(256):
            posterior = self.flow(self.embedding(batch[:, None]))
            means.append(posterior.transform.inv(quantiles.expand(-1, len(batch), 1)).mean(0)[:, 0])
        return self.middle * (1 + torch.cat(means).numpy())


def train_tutorial(batches, conformers_count, cpu_seconds, seed=0):
    """`batches(index)` gives float32 images (n, 64, 64) of those conformers, and its time counts."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    layers = []
    for before, after in itertools.pairwise([1, 16, 32, 64, 128]):
        layers += [nn.Conv2d(before, after, 4, stride=2, padding=1), nn.LeakyReLU(0.2)]
    embedding = nn.Sequential(*layers, nn.Conv2d(128, 128, 4), nn.Flatten()).to(memory_format=torch.channels_last)
    hidden = [128, 128, 128, 128, 64]  # which brings the weights to the published 0.66 million
    flow = zuko.flows.NSF(1, 128, transforms=3, hidden_features=hidden, activation=partial(nn.LeakyReLU, 0.1))
    weights = [*embedding.parameters(), *flow.parameters()]
    optimiser = torch.optim.AdamW(weights, lr=3e-4, weight_decay=1e-3, fused=True)
    rng, middle, used = np.random.default_rng(seed), (conformers_count - 1) / 2, 0
    deadline = time.process_time() + cpu_seconds
    while time.process_time() < deadline:
        index = rng.uniform(0, conformers_count - 1, 256)  # eight batches at once spare the simulator's overhead
        images = torch.as_tensor(batches(np.rint(index).astype(int)))[:, None]
        scaled = torch.tensor(index / middle - 1, dtype=torch.float32)[:, None]
        for batch, truth in zip(images.split(32), scaled.split(32), strict=True):
            optimiser.zero_grad()
            (-flow(embedding(batch)).log_prob(truth).mean()).backward()
            nn.utils.clip_grad_norm_(weights, 5.0)
            optimiser.step()
        used += len(index)
    return Tutorial(embedding, flow, middle, used)


def convolution(before, after, size, stride=1):
    return nn.Sequential(nn.Conv2d(before, after, size, stride, size // 2, bias=False), nn.BatchNorm2d(after))


class Residual(nn.Module):
    def __init__(self, before, after):
        super().__init__()
        stride = after // before
        self.path = nn.Sequential(convolution(before, after, 3, stride), nn.ReLU(True), convolution(after, after, 3))
        self.shortcut = nn.Identity() if stride == 1 else convolution(before, after, 1, stride)

    def forward(self, features):
        return (self.path(features) + self.shortcut(features)).relu_()


@torch.inference_mode()
def default_network_rate(pixels):
    """Images a second through cryoSBI's ResNet-18 on one core. Leaving out its flow and all reading favours it."""
    torch.set_num_threads(1)
    stem = convolution(1, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)
    blocks = itertools.starmap(Residual, itertools.pairwise([64, 64, 64, 128, 128, 256, 256, 512, 512]))
    network = nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 256)).eval()
    rates = []
    for layout, batch in itertools.product((torch.contiguous_format, torch.channels_last), (16, 64, 256)):
        network, images = network.to(memory_format=layout), torch.randn(batch, 1, pixels, pixels)
        for _ in range(3):
            start = time.process_time()
            network(images)
            rates.append(batch / (time.process_time() - start))
    return max(rates)


def tabulate(conformers, resolution):
    """The beads' Fourier transforms, indexed [x, y, z, real or imaginary, conformer], for z >= 0."""
    reach = int(1 / resolution / SPACING) + 2
    steps = np.arange(-reach, reach + 1)
    table = np.empty((len(conformers), len(steps), len(steps), reach + 1), np.complex64)
    for transform, beads in zip(table, conformers, strict=True):
        cycles = SPACING * beads.T[:, None]
        # Linear interpolation damps each bead by sinc squared, which is undone beforehand.
        x, y, z = (np.exp(-2j * np.pi * steps[:, None] * cycles) / np.sinc(cycles) ** 2).astype(np.complex64)
        for plane, wave in zip(transform, x, strict=True):
            plane[...] = (wave * y) @ z[reach:].T
    return np.ascontiguousarray(table[..., None].view(np.float32).transpose(1, 2, 3, 4, 0))


@numba.njit(fastmath=True)
def central_slices(table, rotations, frequencies):
    """The transforms of the projections, indexed [frequency, real or imaginary, rotation, conformer]."""
    reach, count = len(table) // 2, table.shape[-1]
    slices = np.empty((len(frequencies), 2, len(rotations), count), np.float32)
    rows, total = table.reshape(*table.shape[:3], 2 * count), np.empty(2 * count, np.float32)
    for k, (u, v) in enumerate(frequencies / SPACING):
        for r, turn in enumerate(rotations):
            z = u * turn[0, 2] + v * turn[1, 2]
            sign = 1 if z >= 0 else -1  # the other half of the table is this one's conjugate
            x, y = sign * (u * turn[0, 0] + v * turn[1, 0]) + reach, sign * (u * turn[0, 1] + v * turn[1, 1]) + reach
            total[:] = 0
            for corner in range(8):
                a, b, c = int(x) + corner // 4, int(y) + corner // 2 % 2, int(abs(z)) + corner % 2
                weight = np.float32((1 - abs(x - a)) * (1 - abs(y - b)) * (1 - abs(abs(z) - c)))
                for m in range(2 * count):
                    total[m] += weight * rows[a, b, c, m]
            for m in range(count):
                slices[k, 0, r, m], slices[k, 1, r, m] = total[m], sign * total[count + m]
    return slices


class Cells(NamedTuple):
    """Cells of rotations. Four cubes hold every quaternion, scaled so that its largest component is 1."""

    cube: np.ndarray  # (n,) which component that is
    centre: np.ndarray  # (n, 3) the other three
    side: float

    @classmethod
    def everywhere(cls):
        ticks = (np.arange(CUBE_CELLS) + 0.5) * 2 / CUBE_CELLS - 1
        centres = np.array(list(itertools.product(ticks, repeat=3)))
        return cls(np.repeat(np.arange(4), len(centres)), np.tile(centres, (4, 1)), 2 / CUBE_CELLS)

    def rotations(self):
        quaternions = np.column_stack([np.ones(len(self.cube)), self.centre])
        return Rotation.from_quat(np.take_along_axis(quaternions, (np.arange(4) - self.cube[:, None]) % 4, 1))

    def log_volumes(self):
        return 3 * np.log(self.side) - 2 * np.log1p((self.centre**2).sum(axis=1, keepdims=True))

    def split(self, rows):
        centres = self.centre[rows, None] + CORNERS * self.side / 4
        return Cells(np.repeat(self.cube[rows], 8), centres.reshape(-1, 3), self.side / 2)


class Band:
    """An image's frequencies up to a resolution, the origin first, with one of each conjugate pair."""

    def __init__(self, conformers, pixels, pixel_size, width, resolution):
        x, y = np.meshgrid(np.fft.rfftfreq(pixels, pixel_size), np.fft.fftfreq(pixels, pixel_size))
        self.kept = (np.hypot(x, y) < min(1 / resolution, 0.5 / pixel_size)) & ((x > 0) | (y >= 0))
        self.frequencies = np.column_stack([x[self.kept], y[self.kept]])
        self.bead = np.exp(-2 * np.pi**2 * width**2 * (self.frequencies**2).sum(axis=1))
        self.table, self.pixels, self.pixel_size = tabulate(conformers, resolution), pixels, pixel_size

    def slices(self, cells):
        """Without the CTF; and their squared moduli, indexed [frequency, rotation, conformer]."""
        slices = central_slices(self.table, cells.rotations().as_matrix(), self.frequencies)
        return slices, np.einsum("kprm,kprm->krm", slices, slices)

    def log_likelihoods(self, slices, powers, image, defocus, snr, shift, steps):
        """(rotations, conformers), averaged over steps x steps shifts."""
        area, inside = self.pixels**2, np.pi * self.pixels**2 / 4
        gain = self.bead * plain_images.transfer(defocus, self.pixels, self.pixel_size)[self.kept]
        # The signal's variance is taken within the circle, which holds all but a trace of it.
        energy = np.tensordot((2 / area * gain[1:] ** 2).astype(np.float32), powers[1:], 1)
        variance = (energy + float(gain[0] ** 2 * (1 / area - 1 / inside)) * powers[0]) / (inside - 1) / float(snr)

        ticks = shift * ((np.arange(steps) + 0.5) * 2 / steps - 1)
        x, y = np.exp(2j * np.pi * ticks[:, None] * self.frequencies.T[:, None]).astype(np.complex64)
        spectrum = np.fft.rfft2(np.fft.ifftshift(image - image.mean()))[self.kept] / image.std() / self.pixels
        moved = (x[:, None] * (y * (2 / area * gain * spectrum).astype(np.complex64))).reshape(steps**2, -1)
        along = (moved.view(np.float32) @ slices.reshape(2 * len(gain), -1)).reshape(-1, *energy.shape)
        along /= np.sqrt(variance)

        # Standardising keeps only the image's direction. This is the Gaussian integrated over its lost length,
        # as a series in the signal's component along that direction; at SNR 0.1 the next term is 0.01.
        length = (area - 1.5) ** 0.5
        logs = along * (length + along * (1 / 4 + along / (24 * length)))
        peak = logs.max(axis=0)
        return np.log(np.exp(np.maximum(logs - peak, -60)).mean(axis=0)) + peak - energy / variance / 2


def brute_force(conformers, images, defoci, snr, pixel_size=3.0, width=3.0, shift=6.0, splits=(192, 64, 64), steps=16):
    """Posteriors (n, M) for images of `plain_images`, given their true defoci (n,) in angstrom, SNR and bead width.

    Every rotation of a coarse grid is tried, with three conformers at low resolution. The best `splits[0]` cells are
    cut in eight and tried with every conformer and steps x steps shifts, then the best `splits[1]` of those, and so
    on. The sum is over all the cells so made that were not cut again. The defaults suit hsp90 at SNR 0.1.
    """
    pixels, few = images.shape[-1], len(conformers) * np.array([1, 3, 5]) // 6
    coarse = Band(conformers[few], pixels, pixel_size, width, COARSE)
    fine, everywhere = Band(conformers, pixels, pixel_size, width, FINEST), Cells.everywhere()
    templates, posteriors = coarse.slices(everywhere), []
    for known in zip(images, defoci, np.broadcast_to(snr, len(images)), strict=True):
        logs, cells, sums = coarse.log_likelihoods(*templates, *known, shift, 4), everywhere, []
        for level, count in enumerate(splits):
            order = np.argsort(-logsumexp(logs, axis=1))
            if level:
                sums.append(logs[order[count:]])
            cells = cells.split(order[:count])
            # The first cuts only guide the next, and their rotations are too coarse to gain from fine shifts.
            logs = fine.log_likelihoods(*fine.slices(cells), *known, shift, steps if level else steps // 2)
            logs = logs + cells.log_volumes()
        totals = logsumexp(np.concatenate([*sums, logs]), axis=0)
        posteriors.append(np.exp(totals - logsumexp(totals)))
    return np.array(posteriors)
