"""`remcmpi cryo` on hsp90: accuracy on another simulator's images, beside its peers; speed; mixtures; real stacks.

Usage: particles.py FOLDER [PART ...]

The parts are accuracy, tutorial, exact, speed, mixture and real, and the default is all. An estimator is trained in
FOLDER/estimator unless one is there. The tutorial part alone trains none, and compares with it only if it is there.
"""

import json
import sys
import time
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import common
import cryo_peers
import numpy as np
import pandas as pd
import plain_images
from jobs import remcmpi
from threadpoolctl import threadpool_limits

from remcmpi.cryoem.imaging import Ranges, images
from remcmpi.cryoem.particles import read_particles
from remcmpi.cryoem.result import read_findings

MODELS = common.SHARED / "data" / "cryoem" / "hsp90" / "hsp90_models.pdb"
REAL = common.SHARED / "data" / "cryoem" / "particles"
DARK = {"relion31.star": False, "empiar_10076_7.star": True, "empiar_10076_7.cs": True}
PIXELS, PIXEL_SIZE, SNR, MINUTES, RANKS = 64, 3.0, (0.03, 1.0), 10, 2
ONE_CORE = {"env": {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}, "preexec_fn": common.on_one_core}


def estimator():
    if not trained.exists():
        box = "--pixels", PIXELS, "--pixel-size", PIXEL_SIZE
        ranges = "--snr", *SNR, "--defocus", 0.5, 2, "--shift", 6
        budget = "--time", f"{MINUTES}m", "--seed", 1, "--ranks", RANKS
        remcmpi("cryo", "train", MODELS, *box, *ranges, *budget, "--out", trained, timeout=3600)
    return trained


def infer(table, *words, **keywords):
    """The path of the results."""
    results = Path(mkdtemp(dir=scratch), "results.csv")
    remcmpi("cryo", "infer", estimator(), table, "--out", results, *words, timeout=3600, **keywords)
    return results


def summary(results):
    return json.loads(remcmpi("summary", results, "--json").stdout)


def simulated(count, *words):
    """The STAR file of a stack from our own simulator."""
    out = Path(mkdtemp(dir=scratch), "particles.star")
    remcmpi("cryo", "simulate", MODELS, "--count", count, *words, "--seed", 1, "--out", out, timeout=3600)
    return out


def written(stack, defoci):
    return plain_images.write_stack(mkdtemp(dir=scratch), stack, defoci, PIXEL_SIZE)


@cache
def held_out():
    """The true conformers, the images at SNR 0.1 and their defoci, on which every method is scored."""
    rng = np.random.default_rng(1)
    truth = rng.integers(len(hsp90), size=4000)
    return truth, *plain_images.simulate(hsp90, truth, rng, 0.1)


@cache
def our_answers():
    return pd.read_csv(infer(written(*held_out()[1:])))


def rms(differences):
    return np.sqrt(np.mean(np.square(differences)))


def check_coverage(description, answers, truth, rng):
    position = truth + rng.uniform(-0.5, 0.5, len(truth))
    covered = np.mean((answers["low"] <= position) & (position <= answers["high"]))
    common.target(f"90% intervals cover 85 to 95% {description}: {covered:.1%}", 0.85 <= covered <= 0.95)


def accuracy():
    (truth, stack, defoci), rng = held_out(), np.random.default_rng(2)
    error = rms(our_answers()["mean"] - truth)
    common.target(f"RMS error at SNR 0.1 at most 2.5 conformers: {error:.2f}", error <= 2.5)
    blind = pd.read_csv(infer(written(stack, defoci).with_suffix(".mrcs"), "--pixel-size", PIXEL_SIZE))
    print(f"from the bare stack, with the CTF unknown: {rms(blind['mean'] - truth):.2f}; guessing: {truth.std():.2f}")
    check_coverage("at SNR 0.1", our_answers(), truth, rng)

    snr = np.exp(rng.uniform(*np.log(SNR), len(truth)))
    answers = pd.read_csv(infer(written(*plain_images.simulate(hsp90, truth, rng, snr))))
    check_coverage(f"at SNR {SNR[0]:g} to {SNR[1]:g}", answers, truth, rng)


def tutorial(seconds=60 * MINUTES * RANKS):
    (truth, stack, _), rng = held_out(), np.random.default_rng(3)

    def batches(index):  # from our simulator, so that only the networks differ
        return images(hsp90, Ranges().draw(index, rng), PIXELS, PIXEL_SIZE, rng)

    batches(truth[:8])  # compiles off the clock
    network = cryo_peers.train_tutorial(batches, len(hsp90), seconds)
    theirs = rms(network(stack) - truth)
    print(f"tutorial network, after {seconds:,} CPU s and {network.images_used:,} images: RMS error {theirs:.2f}")
    if trained.exists():
        ours = rms(our_answers()["mean"] - truth)
        common.target(f"a smaller error than the tutorial network's {theirs:.2f}: {ours:.2f}", ours < theirs)


def exact(count=100):
    truth, stack, defoci = (each[:count] for each in held_out())
    start, positions = time.process_time(), np.arange(len(hsp90))
    posteriors = cryo_peers.brute_force(hsp90, stack, defoci, 0.1)
    seconds, means = (time.process_time() - start) / count, posteriors @ positions
    expected = np.sqrt(np.mean(posteriors @ positions**2 - means**2))
    print(
        f"brute force on {count} images, told the SNR, bead width and B-factor, at {seconds:.1f} CPU s each: "
        f"RMS error {rms(means - truth):.2f}, where its posteriors expect {expected:.2f}"
    )
    ours = our_answers()["mean"].to_numpy()[:count]
    print(f"remcmpi on those: RMS error {rms(ours - truth):.2f}; RMS difference of the means {rms(ours - means):.2f}")


def speed():
    estimator()
    for count in 10_000, 200_000:
        table = simulated(count)
        start = time.monotonic()
        infer(table, "--ranks", 1, **ONE_CORE)
        seconds = time.monotonic() - start
        print(f"{count:7,} images on one core, the whole command: {seconds:.1f} s, {count / seconds:,.0f} a second")
        table.with_suffix(".mrcs").unlink()  # up to 3.3 GB
    rate, peer = count / seconds, cryo_peers.default_network_rate(PIXELS)
    print(f"cryoSBI's default embedding alone: {peer:,.0f} a second; remcmpi is {rate / peer:.1f} times as fast")
    common.target(f"at least 5,000 images a second on one core: {rate:,.0f}", rate >= 5000)


def mixture():
    rng = np.random.default_rng(4)
    for first, second, percent in (3, 16, 70), (0, 12, 30):
        truth = rng.permutation(np.repeat([first, second], [100 * percent, 100 * (100 - percent)]))
        results, middle = infer(written(*plain_images.simulate(hsp90, truth, rng, 0.1))), (first + second) / 2
        nearer_first = (1 + np.sign(middle - np.arange(len(hsp90)))) / 2  # a conformer halfway is shared
        shares = 100 * read_findings(f"{results}.remcmpi").populations[:, :-1]
        draws = shares @ np.column_stack([nearer_first, 1 - nearer_first])
        found, (low, high) = draws.mean(axis=0), np.quantile(draws[:, 0], [0.05, 0.95])
        common.target(
            f"{percent}:{100 - percent} of conformers {first} and {second} within 5 points: "
            f"{found[0]:.1f}:{found[1]:.1f} (90% interval of the first {low:.1f} to {high:.1f})",
            np.abs(found - [percent, 100 - percent]).max() <= 5,
        )
        counted = 100 * np.mean(pd.read_csv(results)["mean"] < middle)
        print(f"a histogram of the posterior means gives {counted:.1f}:{100 - counted:.1f}")


def check_verdict(description, table, fits):
    found = summary(infer(table))
    verdict, outliers = "passes" if fits else "is flagged", f"{found['outliers']} outliers in {found['particles']}"
    common.target(f"{description} {verdict}: {outliers}", found["fits_data"] is fits)


def real():
    for name, dark in DARK.items():
        check_verdict(name, REAL / name, fits=False)
        particles = read_particles(REAL / name)
        box, optics = particles.open().boxes[0], particles.optics
        defoci = (optics.defocus_u + optics.defocus_v) / 2e4
        like = ["--pixels", box, "--pixel-size", particles.pixel_sizes[0], "--defocus", defoci.min(), defoci.max()]
        like += ["--voltage", optics.voltage[0], "--aberration", optics.aberration[0]]
        like += ["--amplitude-contrast", optics.amplitude_contrast[0], *(["--invert"] if dark else [])]
        # An SNR is a ratio for each pixel, so the same one in a larger box is a clearer particle than any in training.
        for low, high in SNR, np.multiply(SNR, (PIXELS / box) ** 2):
            for count in particles.count, 200:
                table = simulated(count, *like, "--snr", low, high)
                check_verdict(f"hsp90 imaged like {name} at SNR {low:.2g} to {high:.2g}", table, fits=True)


PARTS = {part.__name__: part for part in (accuracy, tutorial, exact, speed, mixture, real)}
if len(sys.argv) < 2 or sys.argv[1].startswith("-") or not set(sys.argv[2:]) <= set(PARTS):
    sys.exit(__doc__)
if not MODELS.is_file():
    sys.exit(f"This needs cryoSBI's hsp90 conformers in {MODELS}")
(folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
trained, hsp90 = folder / "estimator", plain_images.hsp90()
# The peers get one thread, but this process is not pinned to a core, since the training's ranks would inherit that.
with TemporaryDirectory(dir=folder) as scratch, threadpool_limits(1):
    for chosen in sys.argv[2:] or PARTS:
        PARTS[chosen]()
common.finish()
