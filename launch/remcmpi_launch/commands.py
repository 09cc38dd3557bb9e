"""Each command calls one public function and prints what it returns. Imports wait, so that --help is quick."""

import json as json_module
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from remcmpi_launch import methods, minimising, text
from remcmpi_launch.text import printable

anneal, crossvalidate, scan = minimising.anneal, minimising.crossvalidate, minimising.scan


def fetch(pdb_id: str, out: Path | None = None) -> None:
    from remcmpi import fetch_entry

    print(*(printable(str(path)) for path in fetch_entry(pdb_id, out)), sep="\n")


def check(json: bool = False, **keywords: Any) -> None:
    from remcmpi import check_data

    _show(check_data(**keywords), text.account_lines, json)


def run(out: Path, **keywords: Any) -> None:
    from remcmpi import determine_structure

    _sample(out, lambda progress: determine_structure(out=out, progress=progress, **keywords))


def resume(folder: Path, **keywords: Any) -> None:
    from remcmpi import world

    method = world().on_root(lambda: methods.resumable(folder, **keywords))
    methods.function(methods.METHODS[method].resume)(folder, **keywords)


def resume_sampling(folder: Path, **keywords: Any) -> None:
    from remcmpi import resume_structure

    _sample(folder, lambda progress: resume_structure(folder, progress=progress, **keywords))


def demo(out: Path | None = None, **keywords: Any) -> None:
    from remcmpi import world
    from remcmpi_launch.demo import compare, free_folder, run_demo

    folder = out or world().on_root(free_folder)
    _sample(folder, lambda progress: run_demo(folder, progress=progress, **keywords))
    if world().root:
        _show(compare(folder), text.demo_lines)


def status(folder: Path, json: bool = False) -> None:
    import remcmpi_analysis

    figures = remcmpi_analysis.status(methods.run_folder(folder))
    _show(figures, methods.function(methods.METHODS[figures.get("method")].status), json)


def summary(folder: Path, json: bool = False) -> None:
    import remcmpi_analysis

    figures = remcmpi_analysis.summary(methods.run_folder(folder))
    _show(figures, methods.function(methods.METHODS[figures.get("method")].summary), json)


def export(folder: Path, file: Path, **keywords: Any) -> None:
    import remcmpi_analysis

    verdict, written, *others = remcmpi_analysis.export(methods.run_folder(folder), file, **keywords)
    lines = [f"Wrote {file}: {written}", verdict, *(remark for remark in others if remark.startswith("LEFT OUT"))]
    print(*map(printable, lines), sep="\n", file=sys.stderr)


def report(folder: Path, reference: Path | None = None) -> None:
    import remcmpi_analysis

    print(printable(f"Wrote {remcmpi_analysis.report(methods.run_folder(folder), reference)}"), file=sys.stderr)


def _sample(folder: Path, sample: Callable[[Any], object]) -> None:
    from remcmpi import world
    from remcmpi_launch.display import progress_display

    with progress_display(world()) as progress:
        sample(progress)
    if world().root:
        summary(folder)


def _show(figures: dict[str, Any], lines: Callable[[dict[str, Any]], list[str]], json: bool = False) -> None:
    print(json_module.dumps(figures, indent=1) if json else "\n".join(map(printable, lines(figures))), flush=True)
