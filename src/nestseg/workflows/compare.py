"""Train a grid of variants on the same splits and budget, and say whether their differences are real."""

import json
import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from nestseg.errors import InputError, raise_together
from nestseg.files import refuse_to_overwrite, write_text
from nestseg.metrics.comparison import Comparison, RunResult
from nestseg.planning.planner import begin_plan
from nestseg.ranks import Ranks
from nestseg.report.comparison import FIGURES, REPORT, TABLE_FILES, write_comparison
from nestseg.report.comparison_figures import Tiles, case_tiles
from nestseg.training.checkpoint import Progress
from nestseg.workflows.comparing.cases import Cases, open_cases
from nestseg.workflows.comparing.grid import Cell, list_cells, list_variants
from nestseg.workflows.comparing.rehearsal import Rehearsal
from nestseg.workflows.comparing.runs import Runs
from nestseg.workflows.load import load
from nestseg.workflows.predict_ranks import gathered

logger = logging.getLogger(__name__)

RECORD = "comparison.json"
"""Which runs and cases the tables beside it show."""


def compare(
    data: str | Path,
    out: str | Path,
    *,
    networks: str | Sequence[str] | None = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    seeds: int = 1,
    test: str | Path | None = None,
    runs: str | Path | None = None,
    overwrite: bool = False,
    watch: Callable[[float, str], None] | None = None,
    **fields: Any,
) -> Comparison:
    """Train each of `networks` with each combination of the values in `vary`, and write the tables to `out`.

    `fields` hold for every run: a `preset`, or plan fields such as `time="2m"` and `folds=5`. Runs are kept
    in `runs`, or else in `out/runs`, and those that are there already are not trained again. A run that fails
    does not stop the others: its error is raised once the tables are written.
    """
    out, ranks = Path(out), Ranks.of_this_process()
    variants = list_variants(_axes(networks, vary or {}), fields)
    cells = list_cells(variants, seeds)
    root = Path(runs) if runs else out / "runs"
    _check_folders([out, root], [Path(each) for each in (data, test) if each])

    logger.info("Checking %s", data)
    folds = list(dict.fromkeys(cell.choices.get("fold") for cell in cells))
    cases = open_cases(Path(data), Path(test) if test else None, begin_plan(cells[0].choices).plan, folds)
    store = Runs(root, cases, Rehearsal(cases, varies_batch="batch" in (vary or {})))
    store.rehearsal.check(variants)
    if not overwrite:
        _refuse_other_tables(out, cases, [store.folder(cell) for cell in cells])

    _finish_runs(store, [cell for cell in ranks.share(cells) if not store.result(cell)], ranks, watch)
    gathered([], ranks)  # waits for the other processes

    finished, failed = defaultdict(list), []
    for cell in cells:
        if result := store.result(cell):
            finished[cell.variant].append(result)
        else:
            failed.append(cell)
    comparison = _summed_up({variant: finished[variant] for variant in variants}, failed, cases)
    if ranks.leads:  # an error in another process would have torchrun end this one
        if comparison.runs:
            _write(out, comparison, cases)
        _raise_failures(store, failed)
    return comparison


def _axes(
    networks: str | Sequence[str] | None, vary: Mapping[str, Sequence[Any]]
) -> dict[str, Sequence[Any]]:
    if networks is None:
        return dict(vary)
    if "network" in vary:
        raise InputError("--networks and --vary network", "each names the networks", "Give one of them")
    names = networks.split(",") if isinstance(networks, str) else networks
    return {"network": [name.strip() for name in names if name.strip()], **vary}


def _check_folders(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    for folder in outputs:
        if folder.exists() and not folder.is_dir():
            raise InputError(folder, "is a file", "Choose another folder")
        if folder.resolve() in [source.resolve() for source in inputs]:
            raise InputError(folder, "is the data's own folder", "Choose another folder")


def _refuse_other_tables(out: Path, cases: Cases, folders: Sequence[Path]) -> None:
    """Tables are replaced unasked only by ones that show all of their runs on the same cases."""
    with suppress(OSError, ValueError, KeyError, TypeError):  # no record, so no file there is known as ours
        record = json.loads((out / RECORD).read_bytes())
        if record["cases"] == cases.scored.fingerprint and {*record["runs"]} <= {f.name for f in folders}:
            return
    refuse_to_overwrite(out / name for name in (REPORT, RECORD, FIGURES, *TABLE_FILES))


def _finish_runs(
    store: Runs, cells: Sequence[Cell], ranks: Ranks, watch: Callable[[float, str], None] | None
) -> None:
    def show(before: int, progress: Progress) -> None:
        if watch:
            watch((before + progress.done) / len(cells), f"run {before + 1}, step {progress.step:,}")

    if cells and all("time" in cell.choices for cell in cells):
        seconds = round(sum(cell.choices["time"] for cell in cells))
        logger.info("Training will take up to %s, and scoring a little more.", timedelta(seconds=seconds))
    for before, cell in enumerate(cells):
        logger.info("Run %d of %d: %s", before + 1, len(cells), cell)
        store.finish(cell, ranks, partial(show, before))


def _summed_up(results: Mapping[str, list[RunResult]], failed: Sequence[Cell], cases: Cases) -> Comparison:
    """A variant that lacks a fold has not seen what the others have, so it is left out."""
    whole = {
        name: runs for name, runs in results.items() if {run.fold for run in runs} == cases.splits.keys()
    }
    titles = {c.key: f"{c.key} ({c.name})" if c.name else c.key for c in cases.training.classes[1:]}
    return Comparison(whole, titles, "test" if cases.test else "validation", [str(cell) for cell in failed])


def _write(out: Path, comparison: Comparison, cases: Cases) -> None:
    def tiles_of(name: str) -> Tiles:
        fold, case = next((f, case) for f in cases.splits for case in cases.to_score(f) if case.name == name)
        scan, reference = cases.load(case)
        predictions = {
            variant: load(next(run.folder for run in runs if run.fold == fold)).analyse(scan).labels
            for variant, runs in comparison.runs.items()
        }
        return case_tiles(scan, reference, predictions)

    names = [run.folder.name for runs in comparison.runs.values() for run in runs]
    write_text(out / RECORD, json.dumps({"cases": cases.scored.fingerprint, "runs": names}, indent=2) + "\n")
    facts: dict[str, str | int] = {
        "Data": "/".join(cases.training.path.resolve().parts[1:][-2:]),
        "Training cases": len(cases.first_split.train),
        "Validation cases": len(cases.first_split.validation),
        "Test cases": len(cases.test),
        "Classes": ", ".join(comparison.classes.values()),
        "Runs": len(names),
        "Device": comparison.first_run.device,
    }
    write_comparison(out, comparison, facts, tiles_of)
    logger.info("Wrote %s, with tables and figures beside it.", out / REPORT)


def _raise_failures(store: Runs, failed: Sequence[Cell]) -> None:
    failures = [(cell, store.failure(cell)) for cell in failed]
    if faults := [f"{cell}: {failure.problems[0]}" for cell, failure in failures if failure.is_ours]:
        raise RuntimeError("\n".join(["Some runs failed through a fault of nestseg's.", *faults]))
    raise_together(
        InputError(str(cell), "failed", " ".join(failure.problems).removesuffix("."))
        for cell, failure in failures
    )
