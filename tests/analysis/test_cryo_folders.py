"""The summary, status, export and report of cryo-EM folders that are made by hand."""

import csv
import json
import subprocess
import sys
from base64 import b64decode
from dataclasses import asdict
from html import escape
from re import findall
from xml.etree import ElementTree

import numpy as np
import pytest

from remcmpi import InputError
from remcmpi.cryoem.imaging import Ranges
from remcmpi.cryoem.result import ASSESSMENT, FINDINGS, Assessment, Findings, packed
from remcmpi.sbi.folder import Standing
from remcmpi.store.folder import RunWriter
from remcmpi_analysis import export, report, status, summary
from remcmpi_analysis.cryo_estimator import judge
from remcmpi_analysis.cryo_populations import populations
from remcmpi_launch.cryo_text import summary_lines
from remcmpi_launch.main import main

HOSTILE = "<img src=x>$\\frac$\x07{{7}}{A}"
TRAINED = Standing(1, 1, "done", simulations=90_000, history=[[0, 10, 0.1], [0, 20, 0.8]])
N = 2000


def assessed(error=1.0, conformers=20, snr=(0.025, 0.4), **fields):
    """Each mean is off by exactly `error`, a number or a function of SNR and view. The blind one is twice as far."""
    rng = np.random.default_rng(0)
    view, ratios = rng.normal(size=(N, 3)), np.geomspace(*snr, N)
    view /= np.linalg.norm(view, axis=1, keepdims=True)
    truth, off = np.arange(N) % conformers, rng.choice([-1, 1], N) * (error(ratios, view) if callable(error) else error)
    settings = {"names": [HOSTILE, *(f"model {k}" for k in range(1, conformers))], "beads": 1200, "pixels": 8}
    settings |= {"pixel_size": 3.0, "ranges": asdict(Ranges(snr=snr))}
    settings |= {"radius": 80.0, "resolution": 9.0, "neighbours": 1.1, "ends": 21.0}
    images = rng.normal(size=(2, 8, 8)).astype(np.float32)
    return Assessment(
        *(settings, truth, truth + off, truth + 2 * off, (np.arange(N) + 0.5) / N, np.full(N, 4.0), ratios, view),
        *(np.linspace(-9, -1, N), np.array([-5.0, -0.5, 3, 40, 900]), rng.normal(size=(N, 2)), np.ones((5, 2))),
        *(images, images, np.full((2, conformers), 1 / conformers)),
    )._replace(**fields)


def trained(folder, assessment):
    files = {ASSESSMENT: packed(assessment)} if assessment else {}
    with RunWriter.create(folder, "zarr", {"method": "cryo", "plan": {"seed": 1, "rounds": 1}}, files) as writer:
        writer.commit(None, {}, asdict(TRAINED))
    return folder


def mixture():
    """A fifth is none of these. Of the rest, conformers 3 and 4 trade 60 to 80%, and conformer 16 has what is left."""
    draws, first = np.zeros((101, 21)), np.linspace(0.6, 0.8, 101)
    draws[:, 3], draws[:, 16], draws[:, 20] = np.linspace(0.5, 0.1, 101), 1 - first, 0.25
    draws[:, 4] = first - draws[:, 3]
    return 0.8 * draws


def inferred(folder, draws, assessment, **checks):
    checks = {"table": HOSTILE, "particles": 5000, "results": HOSTILE, "outliers": 40, "fits_data": True} | checks
    known = {"p_value": 0.4, "contrast": "dark", "ctf_known": True, "notes": [HOSTILE], "names": [HOSTILE, "2@a.mrcs"]}
    known["sampling"] = {"converged": True, "rhat": 1.002, "ess": 900.0}
    n = min(checks["particles"], 2)
    odd, even = np.array([True, False])[:n], assessment.posteriors
    arrays = np.array([7.0, -3])[:n], odd, assessment.points[:n], assessment.examples[:n], even[:n], odd
    files = {FINDINGS: packed(Findings(known | checks, draws, even[0], *arrays)), ASSESSMENT: packed(assessment)}
    RunWriter.create(folder, "zarr", {"method": "cryo-infer", "estimator": HOSTILE, "seed": 1}, files).close()
    return folder


def lettering(page):
    """The text in the plots, each of which must be well-formed."""
    images = [ElementTree.fromstring(b64decode(data)) for data in findall(r'svg\+xml;base64,([^"]+)', page)]
    return [text.text for image in images for text in image.findall(".//{*}text")]


def test_the_error_in_bins_of_snr(tmp_path):
    figures = summary(trained(tmp_path, assessed(lambda snr, _: np.sqrt(2 - np.log(snr / 0.1)))))
    scores = json.loads(json.dumps(figures, allow_nan=False))["accuracy"]
    assert scores["guessing"] == pytest.approx(np.arange(20).std())
    assert [each["snr"][1] for each in scores["by_snr"]] == pytest.approx([0.05, 0.1, 0.2, 0.4])
    squares = 2 + np.log(2) * np.array([1.5, 0.5, -0.5, -1.5])
    assert [each["error"] ** 2 for each in scores["by_snr"]] == pytest.approx(squares, abs=2e-3)
    assert scores["typical"] == pytest.approx({"snr": 0.1, "error": 2**0.5, "blind_error": 8**0.5, "resolved": 4})
    assert (scores["covered"], scores["decoys_flagged"], scores["simulated_flagged"]) == (0.9, 0.6, 0)
    assert figures["verdict"].endswith("about 4 groups at SNR 0.1, and about 6 groups at SNR 0.2 to 0.4.")
    assert (figures["separable"], figures["warnings"], figures["notes"]) == (True, [], [])
    assert ["at", "0.1", "1.41", "2.83", "4.0"] in [line.split() for line in summary_lines(figures)]


@pytest.mark.parametrize(("snr", "bins", "square"), [((0.1, 0.2), 1, 2), ((0.1, 0.1), 1, 2), ((0.11, 0.5), 2, None)])
def test_the_error_at_the_end_of_the_range_is_not_flattered(snr, bins, square):
    scores = judge(assessed(lambda snr, _: np.sqrt(2 - np.log(snr / 0.1)), snr=snr))["accuracy"]
    assert len(scores["by_snr"]) == bins
    assert (scores["typical"] and scores["typical"]["error"] ** 2) == pytest.approx(square)


def test_the_best_and_the_worst_view():
    figures = judge(assessed(lambda _, view: 2 + 2 * (abs(view[:, 0]) > 0.9) - (abs(view[:, 2]) > 0.9)))
    found = {name: (view["axis"], view["error"]) for name, view in figures["accuracy"]["views"].items()}
    assert found == {"best": ("short", 1), "worst": ("long", 4)}
    assert "preferred orientation" in figures["notes"][0]


@pytest.mark.parametrize(
    ("error", "conformers", "words"),
    [(0.05, 2, "both at SNR 0.3."), (0.3, 2, "hardly tells"), (5.6, 20, "CANNOT BE TOLD"), (0, 500, "all at SNR 0.3.")],
)
def test_whether_conformers_can_be_told_apart(error, conformers, words):
    figures = judge(assessed(error, conformers, (0.3, 0.3)))
    assert words in figures["verdict"]
    assert figures["separable"] == ("SNR" in words)


def test_narrow_intervals_and_missed_decoys_are_warned_of():
    rank = np.r_[np.full(N // 4, 0.99), np.full(3 * N // 4, 0.5)]
    narrow, missed = judge(assessed(rank=rank, decoy_oddness=np.array([-2.0, -2, -2, 5])))["warnings"]
    assert "conformer 75%" in narrow and "Only 25% of decoys" in missed


def test_a_training_is_complete_only_with_its_assessment(tmp_path):
    folder = trained(tmp_path, None)
    assert not status(folder)["complete"]
    verdict, state = summary_lines(summary(folder))
    assert verdict.startswith("NOT FINISHED") and state.startswith("Judging the result, after 90,000")
    page = report(folder).read_text()
    assert "remcmpi resume DIR" in page and "Learning curve" in page
    with pytest.raises(InputError, match="nothing to export"):
        export(folder, tmp_path / "a.csv")
    (folder / ASSESSMENT).write_bytes(packed(assessed()))
    script = f"""
import sys, remcmpi_analysis
assert remcmpi_analysis.status({str(folder)!r})["complete"]
assert not {{"numba", "scipy", "torch", "mpi4py"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)


def test_populations_are_shares_of_the_conformers(tmp_path):
    figures = json.loads(json.dumps(summary(inferred(tmp_path, mixture(), assessed())), allow_nan=False))
    assert figures["populations"][3] == pytest.approx({"name": "model 3", "mean": 0.3, "low": 0.12, "high": 0.48})
    assert figures["groups"] == [
        pytest.approx({"first": 0, "last": 9, "mean": 0.7, "low": 0.61, "high": 0.79}),
        pytest.approx({"first": 10, "last": 19, "mean": 0.3, "low": 0.21, "high": 0.39}),
    ]
    assert figures["cumulative"]["low"][2:6] == pytest.approx([0, 0.12, 0.61, 0.61])
    assert figures["other"] == pytest.approx({"mean": 0.2, "low": 0.2, "high": 0.2})
    assert [figures[key] for key in ("fits_data", "outliers", "particles", "warnings")] == [True, 40, 5000, []]
    assert "0 to 9      70.0% (61.0 to 79.0)" in summary_lines(figures)


@pytest.mark.parametrize(
    ("weights", "grouping", "firsts"),
    [
        ([9, 1], "halves", [0, 1]),
        ([0, 0, 0], "halves", [0, 2]),
        ([5, 1, 4], "peaks", [0, 2]),
        ([1, 2, 3, 9, 9, 3, 2, 1], "quarters", [0, 2, 4, 6]),
        ([9, 9, 6, 9, 9, 0, 0, 0.1], "quarters", [0, 2, 4, 6]),  # a shallow valley, and a peak that holds too little
        ([8, 3, 1, 4, 9, 5, 0, 2, 6], "peaks", [0, 2, 7]),
        ([9, 3, 9, 0, 9, 0, 9, 0, 9, 0, 9, 0, 9], "peaks", [0, 4, 5, 7, 9, 11]),  # only the five deepest valleys
    ],
)
def test_groups(weights, grouping, firsts):
    figures = populations(np.array([[*weights, 1.0]]) / (sum(weights) + 1), ["a"] * len(weights))
    assert (figures["grouping"], [group["first"] for group in figures["groups"]]) == (grouping, firsts)
    assert sum(group["mean"] for group in figures["groups"]) == pytest.approx(1)


def test_an_unknown_ctf_and_poor_sampling_are_warned_of(tmp_path):
    sampling = {"converged": False, "rhat": 1.3, "ess": 12.0}
    figures = summary(inferred(tmp_path, mixture(), assessed(3.0), ctf_known=False, sampling=sampling))
    assert "NOT CONVERGED" in figures["warnings"][0] and "CANNOT BE TOLD APART" in figures["warnings"][1]


def test_an_export_replaces_only_itself(tmp_path):
    folder, file, results = inferred(tmp_path / "a", mixture(), assessed()), tmp_path / "a.csv", tmp_path / "b.csv"
    assert export(folder, file) == export(folder, file)
    rows = list(csv.reader(file.read_text().splitlines()))
    assert len(rows) == 21 and rows[5] == ["4", "model 4", "0.4", "0.13", "0.67", "0.7", "0.61", "0.79"]
    results.write_text("image,conformer\n1@a.mrcs,3\n")
    with pytest.raises(InputError, match="not an earlier export"):
        export(folder, results)
    with pytest.raises(InputError, match=r"must be \.csv"):
        export(folder, tmp_path / "a.pdb")


def test_the_page_of_an_estimator(tmp_path):
    page = report(trained(tmp_path, assessed(0.0, 2, (0.1, 0.1)))).read_text()
    assert page.count("<img") == 8 and escape(HOSTILE) in page and 'class="good"' in page
    assert {"Conformer 1, at SNR 0.1", "Error against the view", "decoys"} <= set(lettering(page))


def test_the_page_of_a_stack_lies_beside_its_results(tmp_path):
    inferred(tmp_path / "a.csv.remcmpi", mixture(), assessed())
    assert main(["report", str(tmp_path / "a.csv")]) == 0
    page = (tmp_path / "a.csv.remcmpi" / "report.html").read_text()
    assert page.count("<img") == 11 and escape(HOSTILE) in page and "cannot be trusted" not in page
    assert {HOSTILE.replace("\x07", "?"), "outlier", "70.0%", "30.0%"} <= set(lettering(page))
    assert page.index("<h2>Populations") < page.index("<h2>Real against")


def test_one_particle_that_fits_none_of_500_conformers(tmp_path):
    draws = np.random.default_rng(0).dirichlet(np.ones(501), 200)
    folder = inferred(tmp_path, draws, assessed(30.0, 500), fits_data=False, particles=1, outliers=1)
    lines = summary_lines(summary(folder))
    assert lines[0].endswith("the populations cannot be trusted.") and "so few particles" in lines[1]
    assert len(lines) < 70 and any(line.startswith("The 30 most populated of 500") for line in lines)
    page = report(folder).read_text()
    assert 'class="bad"' in page and "<small>" not in page and "model 499" in page
    assert page.index("<h2>Real against") < page.index("<h2>Populations")
