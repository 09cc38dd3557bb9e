"""The page of a stack of cryo-EM particles."""

from pathlib import Path

from remcmpi.cryoem.result import Assessment, Findings, read_assessment, read_findings
from remcmpi_analysis import cryo_stack
from remcmpi_analysis import cryo_tables as tables
from remcmpi_analysis.report_parts import cryo_estimator, cryo_examples, cryo_plots, training
from remcmpi_analysis.report_parts.cryo_estimator import table
from remcmpi_analysis.report_parts.page import Figures, Page, Section, Verdict, counted

_UNTRUSTED = "The stack does not fit these conformers, so these numbers cannot be trusted."
_MOST_KEY_GROUPS = 4


def page(folder: Path) -> Page:
    findings, assessment = read_findings(folder), read_assessment(folder)
    figures = cryo_stack.summarise(folder, findings, assessment)
    populations, comparison = _populations(figures), _comparison(figures, findings, assessment)
    if figures["fits_data"]:
        sections = [populations, _examples(findings), comparison]
    else:
        sections = [comparison, _examples(findings), populations._replace(blocks=[_UNTRUSTED, *populations.blocks])]
    origin = f"The estimator came from {figures['estimator']}. Each particle has a row in {figures['results']}."
    sections += [_estimator(figures, assessment), cryo_estimator.inputs(figures["settings"], origin)]
    subject = (
        f"{counted(len(figures['populations']), 'conformer')} in {counted(figures['particles'], 'cryo-EM particle')}"
    )
    return Page(f"The populations of {subject}", _verdict(figures), sections, _key_figures(figures))


def _verdict(figures: Figures) -> Verdict:
    findings = [*figures["warnings"], *tables.stack(figures), *figures["notes"]]
    if not figures["fits_data"]:
        advice = [
            ("See below how the real images depart from the simulated ones.", ""),
            ("Check the pixel size, the contrast, and that the conformers are of this molecule.", ""),
            ("If the optics differ, train for this table:", "remcmpi cryo train MODELS --particles TABLE --out DIR"),
        ]
        return Verdict("bad", figures["verdict"].replace("DOES NOT FIT", "does not fit"), findings, advice)
    advice = [("Take the populations to your own plots:", "remcmpi export DIR populations.csv")]
    return Verdict("doubt" if figures["warnings"] else "good", figures["verdict"], findings, advice)


def _key_figures(figures: Figures) -> list[tuple[str, str]]:
    counts = [(f"{figures['outliers']:,}", f"of {counted(figures['particles'], 'particle')} flagged as outliers")]
    other = _key(figures["other"], "none of these")
    if not figures["fits_data"]:
        return [other, *counts]
    largest = sorted(figures["groups"], key=lambda group: -group["mean"])[:_MOST_KEY_GROUPS]
    groups = [
        _key(group, f"conformer{'s' * (group['last'] > group['first'])} {tables.span(group)}")
        for group in figures["groups"]
        if group in largest
    ]
    return [*groups, other, *counts]


def _key(share: Figures, label: str) -> tuple[str, str]:
    mean, _, interval = tables.percent(share).partition(" ")
    return mean, f"{label} " + interval.replace(" ", "\N{NO-BREAK SPACE}")


def _populations(figures: Figures) -> Section:
    text = (
        f"Of all the particles, {tables.percent(figures['other'])} are none of these conformers. The populations are"
        " shares of the rest. Brackets hold the central 90% interval. The dashed histogram is for contrast only: each"
        " posterior mean leans toward the prior, so their histogram is not the answer."
    )
    about = (
        "Neighbouring conformers look alike and trade weight, so the cumulative population and those of groups are"
        f" surer than that of any one. The groups are {tables.GROUPINGS[figures['grouping']]}."
    )
    every = tables.populations(figures, range(len(figures["populations"])))
    blocks = text, [cryo_plots.populations(figures)], about, [cryo_plots.cumulative(figures)]
    listed = table(tables.groups(figures)), table(every, 2, "Every conformer")
    return Section("Populations", [*blocks, *listed, tables.sampling(figures)], sampled=False)


def _examples(findings: Findings) -> Section:
    text = (
        "Each particle is shown as the network saw it, resampled, whitened and with protein bright, beside its"
        " posterior over the conformers. The posterior of an outlier means little."
    )
    return Section("Example particles", [text, cryo_examples.real(findings)], sampled=False)


def _comparison(figures: Figures, findings: Findings, assessment: Assessment) -> Section:
    text = (
        "An embedding is what the network makes of an image. Real ones should lie within the orange cloud of the"
        " simulations, but need not fill it: a stack may hold few of the conformers, or a narrow range of SNR."
    )
    shown = [*cryo_plots.embeddings(assessment, findings), cryo_plots.oddness(assessment, findings)]
    about = f"{cryo_estimator.ODDNESS} {tables.flagging(figures['accuracy'])}"
    return Section("Real against simulated", [text, shown, about], sampled=False)


def _estimator(figures: Figures, assessment: Assessment) -> Section:
    scores = figures["accuracy"]
    section = cryo_estimator.accuracy("The estimator", scores, assessment, figures["estimator_verdict"])
    about = f"{tables.calibration(scores)} Exact intervals follow the diagonal, and a curve below it is overconfident."
    return section._replace(blocks=[*section.blocks, about, [training.coverage_plot(scores["coverage"])]])
