"""The figures of a neural estimator's training, as lines for people to read."""

from remcmpi.sbi.folder import Standing
from remcmpi_launch.text import Figures, duration, table


def progress_line(standing: Standing) -> str:
    """
    >>> progress_line(Standing(rounds=3, round=1, share=0.25, simulations=50_000))
    'round 2 of 3: simulating 25%, 50,000 simulations'
    """
    parts = [f"{_stage(standing.stage, standing.round, standing.rounds)} {min(standing.share, 1):.0%}"]
    parts += [f"{standing.simulations:,} simulations"] * (standing.simulations > 0)
    if standing.stage == "training" and standing.history and standing.history[-1][0] == standing.round:
        parts.append(f"{standing.history[-1][2]:.2f} nats learnt")
    return ", ".join(parts)


def status_lines(status: Figures) -> list[str]:
    failed = f" ({status['failed']:,} failed)" if status["failed"] else ""
    work = (
        f"{status['simulations']:,} simulations{failed} and {duration(status['seconds'])}, with seed {status['seed']}"
    )
    if status["complete"]:
        return [f"The training is complete, after {work}."]
    stage = (
        "judging the result"
        if status["stage"] == "done"
        else _stage(status["stage"], status["round"], status["rounds"])
    )
    onward = "Its script, with resume=True, goes on." if status["method"] == "npe" else "`remcmpi resume DIR` goes on."
    return [f"{stage.capitalize()}, after {work}. {'It is running.' if status['running'] else onward}"]


def inference_lines(status: Figures) -> list[str]:
    return [f"The inference is complete, with the estimator of {status['estimator']}."]


def summary_lines(summary: Figures) -> list[str]:
    from remcmpi_analysis.training import covered

    lines = [summary["verdict"], *(f"  {warning}" for warning in summary["warnings"]), *status_lines(summary)]
    if coverage := summary["coverage"]:
        rows = [[name, f"{share:.0%}"] for name, share in covered(coverage).items()]
        lines += ["", f"Of {coverage['simulations']:,} fresh simulations:"]
        lines += table([["quantity", "within its 90% interval"], *rows])
    return lines


def _stage(stage: str, finished: int, rounds: int) -> str:
    return f"round {min(finished + 1, rounds)} of {rounds}: " * (rounds > 1) + stage
