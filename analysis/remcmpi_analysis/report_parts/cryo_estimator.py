"""The page of a cryo-EM training, and the sections that the page of its results repeats."""

from pathlib import Path

from remcmpi.cryoem.result import OUTLIER_LEVEL, Assessment, read_assessment
from remcmpi.store.folder import RunReader
from remcmpi_analysis import cryo_estimator
from remcmpi_analysis import cryo_tables as tables
from remcmpi_analysis.cryo_accuracy import CONE, views
from remcmpi_analysis.report_parts import cryo_examples, cryo_plots, provenance, training
from remcmpi_analysis.report_parts.page import Figures, Page, Section, Table, Verdict, counted

ODDNESS = (
    "Oddness compares the likelihood of “none of these” with that of the conformers. An image is an outlier if its"
    f" oddness is above 0, and at most {OUTLIER_LEVEL:.0%} of simulations are as odd. The end bins hold the tails."
)
_PLAN = "seed", "time", "batch", "learning_rate"  # the rest is not the user's to choose


def page(folder: Path) -> Page:
    figures, run = cryo_estimator.summary(folder), RunReader(folder)
    history, scores = run.progress.get("history", []), figures["accuracy"]
    plan = {key: value for key, value in run.description["plan"].items() if key in _PLAN}
    plan |= {"images": f"{figures['simulations']:,}", "seconds_spent": round(figures["seconds"])}
    settings = provenance.settings(run.description | {"plan": plan}, {})
    if not scores:
        subject = f"An estimator for cryo-EM images, after {counted(figures['simulations'], 'image')}"
        return Page(subject, _unfinished(figures), [training.section(history, None), settings])
    assessment = read_assessment(folder)
    sections = [
        accuracy("Accuracy", scores, assessment),
        _examples(assessment),
        _calibration(scores, assessment, history),
        inputs(figures["settings"]),
        settings,
    ]
    conformers = counted(len(figures["settings"]["names"]), "conformer")
    subject = f"An estimator of {conformers} in cryo-EM images, from {counted(figures['simulations'], 'simulation')}"
    return Page(subject, _verdict(figures), sections, _key_figures(scores))


def accuracy(title: str, scores: Figures, assessment: Assessment, opening: str = "") -> Section:
    text = (
        f"The error is the RMS distance from one image's posterior mean to its true conformer, over"
        f" {counted(scores['images'], 'fresh simulation')}. Guessing gives {scores['guessing']:.2f}. The groups told"
        " apart are as many equal groups of neighbours as would leave that error, if sorted without fault."
    )
    shown, about = [cryo_plots.error_by_snr(scores), cryo_plots.true_against_inferred(assessment)], ""
    if scores["views"]:
        shown.append(cryo_plots.error_by_view(views(assessment)))
        about = (
            "The disc holds every direction of the beam, since opposite ones give mirror images. Crosses mark the first"
            f" conformer's principal axes, and each point pools the images within {CONE} degrees. "
        )
    blocks = opening, text, shown, about + " ".join(tables.views(scores)), table(tables.errors(scores))
    return Section(title, blocks, sampled=False)


def inputs(settings: Figures, origin: str = "") -> Section:
    text = "The estimator knows only images within these priors. They are uniform unless stated, as are the rotations."
    rows = tables.imaging(settings, tables.TYPESET), tables.priors(settings, tables.TYPESET)
    blocks = origin, table(rows[0], 2), text, table(rows[1], 2)
    return Section("Conformers and priors", blocks, sampled=False)


def table(rows: tables.Rows, words: int = 1, folded: str = "") -> Table:
    return Table(rows[0], rows[1:], words, folded)


def _examples(assessment: Assessment) -> Section:
    text = "Each simulated image is shown with and without its noise, beside its posterior. Orange marks the truth."
    return Section("Example images", [text, cryo_examples.simulated(assessment)], sampled=False)


def _calibration(scores: Figures, assessment: Assessment, history: training.History) -> Section:
    coverage = (
        f"{tables.calibration(scores)} Exact intervals follow the diagonal, within the grey band, and a curve below it"
        " is overconfident. Information is what the estimator tells of held-out simulations, beyond the prior."
    )
    shown = [training.coverage_plot(scores["coverage"]), cryo_plots.oddness(assessment)]
    shown += [training.learning_curve(history)] if history else []
    blocks = coverage, shown, f"{ODDNESS} {tables.flagging(scores)}"
    return Section("Calibration, outliers and learning", blocks, sampled=False)


def _verdict(figures: Figures) -> Verdict:
    scores = figures["accuracy"]
    findings = [*figures["warnings"], *figures["notes"], tables.calibration(scores)]
    advice = [("Apply it to your particles:", "remcmpi cryo infer DIR particles.star --out results.csv")]
    if not figures["separable"]:
        advice.insert(0, ("If the learning curve still rises, train for longer:", "remcmpi cryo train ... --time 1h"))
        advice.insert(1, ("Otherwise, try conformers that differ more, or finer pixels.", ""))
    sound = figures["separable"] and not figures["warnings"]
    return Verdict("good" if sound else "doubt", figures["verdict"], findings, advice)


def _unfinished(figures: Figures) -> Verdict:
    waiting = ("Wait, and then write this report again:", "remcmpi report DIR")
    advice = waiting if figures["running"] else ("Go on with the training:", "remcmpi resume DIR")
    stage = "judging the result" if figures["stage"] == "done" else figures["stage"]
    return Verdict("bad", "There is no estimator yet.", [f"It has come to {stage}."], [advice])


def _key_figures(scores: Figures) -> list[tuple[str, str]]:
    own = scores["typical"] or scores
    where = f"at SNR {own['snr']:g}" if scores["typical"] else "over all images"
    return [
        (f"{own['error']:.2f}", f"RMS error {where}, in conformers"),
        (f"{own['blind_error']:.2f}", "the same, with the CTF unknown"),
        (f"{scores['guessing']:.2f}", "by guessing"),
        (f"{scores['covered']:.0%}", "held by the 90% intervals"),
        (f"{scores['decoys_flagged']:.0%}", "of decoys flagged"),
    ]
