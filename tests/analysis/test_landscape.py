import csv
import json
import shutil
import subprocess
import sys
from base64 import b64decode
from dataclasses import asdict
from html import escape
from re import findall
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.integrate import quad

from remcmpi import InputError
from remcmpi.sbi.checks import LEVELS
from remcmpi.sbi.folder import ESTIMATOR, VERSION, Standing
from remcmpi.smfs.integrator import simulate
from remcmpi.smfs.model import Models
from remcmpi.smfs.result import RESULT, TRACES, Curves, Fit, Measurement, packed_measurement, write_fit
from remcmpi.store.archives import write_archive
from remcmpi.store.folder import RunWriter
from remcmpi_analysis import export, kinetics, report, status, summary
from remcmpi_analysis.landscape import survey
from remcmpi_analysis.methods import METHODS, function
from remcmpi_analysis.spectroscopy_tables import interval
from remcmpi_launch.spectroscopy_text import summary_lines

HOSTILE = "<img src=x onerror=a>$\\frac$\x07{{7}}"
KNOTS = np.linspace(-1.8, 1.8, 25)
TRAINED = Standing(1, 1, "done", simulations=900, history=[[0, 10, -1e30], [0, 20, 1.5], [0, 30, 2.0]])
PASSED = {"fits_data": True, "aspects": {"histogram": 0.4, "dynamics": 0.2, "drift": 0.7}, "level": 0.01}


def quartic(x, height=4.0, tilt=0.0):
    return height * (x**2 - 1) ** 2 + tilt * x


def models(heights, stiffness=10.0, probe=1.0):
    heights = np.atleast_2d(heights)
    return Models(KNOTS, heights, *np.outer([stiffness, 1.0, probe], np.ones(len(heights))))


def covering(names, power=1.0):
    return {"levels": LEVELS, "simulations": 400, "shares": {name: np.power(LEVELS, power) for name in names}}


def fitted(folder, posterior, frames=20_000, checks=(), method="smfs", rate=1000.0, **known):
    """The folder of a fit whose trace was made by the first draw."""
    trace, *examples = simulate(posterior.take(np.zeros(4, int)), frames, 1 / rate, np.random.default_rng(1))
    rows, lags = np.array([trace, *examples], float), np.geomspace(1, frames // 4, 12).astype(int)
    edges = np.histogram_bin_edges(trace, 50).astype(float)
    histograms = np.array([np.histogram(row, edges)[0] for row in rows]) / frames / np.diff(edges)
    squares = np.array([((rows[:, lag:] - rows[:, :-lag]) ** 2).mean(axis=1) for lag in lags]).T
    curves = Curves(edges, histograms, lags / rate, 1 - squares / (2 * rows.var(axis=1, keepdims=True)), squares)
    priors = {name: [getattr(posterior, name)[0] * f for f in (0.1, 20)] for name in Models._fields[2:]}
    priors |= {"extension": posterior.knots[[0, -1]], "knots": len(posterior.knots), "height_sd": 3.0}
    files = {TRACES: packed_measurement(Measurement([rows[0]], [HOSTILE], rate, **known))}
    own = {"plan": {"seed": 1, "rounds": 1}} if method == "smfs" else {"estimator": HOSTILE}
    with RunWriter.create(folder, "zarr", {"method": method, **own}, files) as writer:
        if method == "smfs":
            writer.commit(None, {}, asdict(TRAINED))
    checks = PASSED | {"at_edge": [], "notes": []} | dict(checks)
    coverage = covering(["barrier", "profile", *Models._fields[2:], "joint", "height 3"])
    write_fit(folder, Fit(posterior, curves, np.array(examples), checks, coverage, priors))
    return folder


@pytest.fixture(scope="module")
def hairpin(tmp_path_factory):
    """Wells at 640 and 660 nm, and barriers spread evenly over 3 to 5 kT, each draw with a zero of its own."""
    barriers = np.roll(np.linspace(3, 5, 101), -50)[:, None]
    posterior = models(quartic(KNOTS, barriers) + 100 * barriers).rescaled(650, 10, 0.01)
    return fitted(tmp_path_factory.mktemp("fits") / "hairpin", posterior, temperature=300.0, force=2.0)


def test_extrema_and_populations_are_those_of_a_tilted_quartic():
    found = survey(models(quartic(KNOTS, tilt=1)))
    left, top, right = np.sort(np.roots([16, 0, -16, 1]))
    weights = [quad(lambda x: np.exp(-quartic(x, tilt=1)), *ends)[0] for ends in ((-3, top), (top, 3))]
    assert found.wells.position[0] == pytest.approx([left, right], abs=1e-3)
    assert found.barriers.position[0] == pytest.approx([top], abs=1e-3)
    energies = quartic(np.array([left, right, top]), tilt=1)
    assert [*found.wells.energy[0], *found.barriers.energy[0]] == pytest.approx(energies - energies[0], abs=1e-3)
    assert found.populations[0] == pytest.approx(np.array(weights) / sum(weights), rel=1e-3)


def test_each_draw_has_its_own_extrema_and_doubt_in_the_walls_stays_there():
    shifts = np.linspace(-0.2, 0.2, 9)[:, None]
    found = survey(models(quartic(KNOTS - shifts) + 200 * shifts**2 * (np.abs(KNOTS) > 1.7)))
    assert found.barriers.position == pytest.approx(shifts, abs=2e-3)
    assert found.barriers.energy - found.wells.energy == pytest.approx(4, abs=0.02)
    assert np.ptp(found.wells.energy) < 0.05


@pytest.mark.parametrize(
    ("heights", "wells"),
    [(quartic(KNOTS, 0.4), 1), (quartic(KNOTS, 0.6), 2), (quartic(KNOTS, 20, 7), 1), (-2 * np.cos(5 * KNOTS), 3)],
)
def test_shallow_and_unvisited_wells_do_not_count(heights, wells):
    assert len(survey(models(heights)).centres) == wells


@pytest.mark.parametrize(("stiffness", "probe", "slowing"), [(10, 1e7, 1), (1e7, 0.25, 5)])
def test_a_nimble_probe_and_a_rigid_linker_give_first_passage_in_one_dimension(stiffness, probe, slowing):
    exact = 1 / (quad(lambda x: np.exp(quartic(x)), -1, 1)[0] * quad(lambda x: np.exp(-quartic(x)), -3, 3)[0])
    flux = kinetics.fluxes(models(quartic(KNOTS), stiffness, probe), np.array([-1.0, 1.0]))
    assert flux.item() == pytest.approx(exact / slowing, rel=2e-3)


def test_a_high_barrier_gives_langers_rate():
    curvature, k, probe = 4 * 20, 300, 0.5
    growth = -np.linalg.eigvals(np.diag([1, probe]) @ [[k - curvature, -k], [-k, k]]).min()
    slow, nimble = (kinetics.fluxes(models(quartic(KNOTS, 20), k, d), np.array([-1.0, 1.0])) for d in (probe, 1e7))
    assert (slow / nimble).item() == pytest.approx(growth / curvature, rel=0.02)


@pytest.mark.parametrize("probe", [1.0, 0.1])
def test_rates_agree_with_the_transitions_of_simulated_traces(probe):
    model = models(quartic(KNOTS, tilt=0.5), probe=probe)
    traces = simulate(model.take(np.zeros(64, int)), 8000, 0.1, np.random.default_rng(2))
    found = survey(model)
    expected = 2 * kinetics.fluxes(model, found.centres).item() * 0.1 * traces.size
    assert kinetics.transitions(list(traces), 10, model, found) == [pytest.approx(expected, rel=0.15)]


def test_the_linkers_noise_does_not_inflate_the_count():
    model, rng = models(quartic(KNOTS, 8), stiffness=1, probe=1e3), np.random.default_rng(3)
    trace = np.repeat([-1.0, 1, -1, 1, -1, 1], 5000) + rng.normal(size=30_000)
    assert kinetics.transitions([trace, trace, trace[:3]], 1, model, survey(model)) == [10]


def test_the_summary_gives_the_known_intervals(hairpin):
    figures = json.loads(json.dumps(summary(hairpin), allow_nan=False))
    (barrier,), profile = figures["barriers"], figures["profile"]
    assert figures["fits_data"] and figures["complete"] and not figures["warnings"]
    assert barrier["height"] == pytest.approx({"mean": 4, "low": 3.1, "high": 4.9}, abs=0.01)
    assert barrier["forward_distance"]["mean"] == pytest.approx(10, abs=0.01)
    assert barrier["probability"] == 1
    assert barrier["expected_transitions"]["low"] < barrier["transitions"] < barrier["expected_transitions"]["high"]
    assert barrier["forward_rate"]["mean"] == pytest.approx(barrier["expected_transitions"]["mean"] / 20, rel=0.01)
    assert (profile["x"][0], profile["x"][-1], min(profile["mean"])) == pytest.approx((632, 668, 0))
    assert figures["linker_stiffness"]["mean"] == pytest.approx(0.1)
    assert figures["diffusion"]["probe"]["mean"] == pytest.approx(1e4)
    assert "height 3" not in figures["coverage"]["shares"]
    text = "\n".join(summary_lines(figures))
    assert "taken as nm" in text and "4.0 (3.1 to 4.9)" in text and "zero force" in text


def test_physical_units_and_zero_force_do_not_depend_on_the_traces_unit(tmp_path):
    posterior = models(quartic(KNOTS)).rescaled(0.65, 0.01, 0.01)
    figures = summary(fitted(tmp_path, posterior, 400, unit="um", temperature=300.0, force=2.0))
    physical, kt = figures["physical"], 4.141947
    assert not physical["unit_assumed"]
    assert physical["linker_stiffness"]["mean"] == pytest.approx(0.1 * kt)
    assert physical["diffusion"]["molecule"]["mean"] == pytest.approx(1e4)
    assert [well["position"]["mean"] for well in physical["wells"]] == pytest.approx([640, 660], abs=0.01)
    untilted = {name: value["mean"] for name, value in physical["zero_force"]["barriers"][0].items()}
    exact = {"height": 4 * kt + 20, "forward": 4 * kt + 20, "backward": 4 * kt - 20, "difference": 40}
    assert untilted == pytest.approx(exact, abs=0.02)
    profile = figures["zero_force"]["profile"]
    assert np.diff(np.interp([0.64, 0.66], profile["x"], profile["mean"])) == pytest.approx(40 / kt, abs=0.01)


def test_doubts_are_said_plainly(tmp_path):
    posterior = models(quartic(KNOTS, np.array([[9.0], [9.0], [9.0], [0.2]])))
    figures = summary(fitted(tmp_path, posterior, 400, {"at_edge": ["probe_diffusion"]}, force=2.0))
    few, unlikely, edge = figures["warnings"]
    assert "too few transitions" in few and "75%" in unlikely and "probe's diffusion presses" in edge
    assert figures["physical"] is figures["zero_force"] is None and "temperature" in figures["notes"][0]


def test_a_poor_fit_of_a_single_well_says_both(tmp_path):
    checks = {"fits_data": False, "aspects": PASSED["aspects"] | {"drift": 0.005}}
    figures = summary(fitted(tmp_path, models(2 * KNOTS**2), 400, checks, "smfs-infer"))
    verdict, failure, warning, *_ = summary_lines(figures)
    assert "cannot be trusted" in verdict and "drift" in failure and "single well" in warning
    assert figures["barriers"] == [] and status(tmp_path)["complete"]
    page = report(tmp_path).read_text()
    assert 'class="bad"' in page and "FAILED" in page and "not converged" not in page and HOSTILE not in page


def test_the_report_is_small_and_keeps_names_as_text(hairpin):
    page = report(hairpin).read_text()
    assert len(page) < 1e6 and HOSTILE not in page and escape(HOSTILE) in page
    images = [ElementTree.fromstring(b64decode(data)) for data in findall(r'svg\+xml;base64,([^"]+)', page)]
    words = " ".join(text for image in images for text in image.itertext())
    assert all(title in words for title in ("apparent", "Autocorrelation", "At zero force", "Coverage", "Learning"))


def test_export_writes_the_profile_and_replaces_only_its_own(hairpin, tmp_path):
    file = tmp_path / "profile.csv"
    for _ in range(2):
        export(hairpin, file)
    header, *rows = csv.reader(file.read_text().splitlines())
    assert header[:5] == ["extension", "free_energy_kT", "low_kT", "high_kT", "zero_force_kT"]
    assert np.array(rows, float).T[:4] == pytest.approx(np.array(list(summary(hairpin)["profile"].values())))
    file.write_text("extension\n1\n")
    for name, options, error in [
        ("profile.csv", {}, "exists"),
        ("a.pdb", {}, "csv"),
        ("a.csv", {"models": 2}, "apply"),
    ]:
        with pytest.raises(InputError, match=error):
            export(hairpin, tmp_path / name, **options)


def test_an_unfinished_fit_has_only_a_status(hairpin, tmp_path):
    folder = shutil.copytree(hairpin, tmp_path / "copy", ignore=shutil.ignore_patterns(RESULT))
    assert not status(folder)["complete"]
    for read in summary, report:
        with pytest.raises(InputError, match="no result yet"):
            read(folder)


def test_a_scripts_own_training_is_read_at_any_stage(tmp_path):
    description = {"method": "npe", "plan": {"seed": 1, "rounds": 1}, "prior": {HOSTILE: ["norm", [0], {"scale": 2}]}}
    with RunWriter.create(tmp_path, "zarr", description, {}) as writer:
        assert status(tmp_path)["running"] and summary(tmp_path)["coverage"] is None
        assert "no estimator yet" in report(tmp_path).read_text()
        write_archive(tmp_path / ESTIMATOR, VERSION, {"coverage": [covering([HOSTILE], power=3)]}, {})
        writer.commit(None, {}, asdict(TRAINED))
    assert "73%" in summary(tmp_path)["warnings"][0]
    page = report(tmp_path).read_text()
    assert page.count("<img") == 2 and "norm(0, scale=2)" in page
    with pytest.raises(InputError, match="nothing to export"):
        export(tmp_path, tmp_path / "a.csv")


def test_every_reader_exists():
    assert all(callable(function(name)) for readers in METHODS.values() for name in readers if name)


def test_status_waits_for_no_heavy_library(hairpin):
    script = "import sys, remcmpi_analysis as a; a.status(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script, hairpin], capture_output=True, text=True, check=True).stdout
    assert not {"torch", "mpi4py", "numba", "matplotlib"} & set(modules.split())


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ((-0.001, -0.31, 0.29), "0.00 (-0.31 to 0.29)"),
        ((12345, 11111, 14444), "12,300 (11,100 to 14,400)"),
        ((6.512e-7, 6.501e-7, 6.523e-7), "6.512e-07 (6.501e-07 to 6.523e-07)"),
        ((0.52, 0.0123, 31.4), "0.52 (0.012 to 31)"),
        ((0, 0, 0), "0.00000 (0.00000 to 0.00000)"),
    ],
)
def test_intervals_keep_the_digits_that_matter(values, text):
    assert interval(dict(zip(("mean", "low", "high"), values, strict=True))) == text
