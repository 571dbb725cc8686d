"""Train a grid of variants on the same splits and budget, and say whether their differences are real."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from nestseg.distributed.gathering import gathered
from nestseg.distributed.ranks import Ranks
from nestseg.errors import InputError, raise_together
from nestseg.files import write_text
from nestseg.metrics.comparison import Comparison, RunResult
from nestseg.metrics.summary import class_title
from nestseg.outputs import OutputFolder
from nestseg.planning.choices import requested_plan
from nestseg.report.comparison import REPORT, comparison_files, write_comparison
from nestseg.report.comparison_figures import Tiles, case_tiles
from nestseg.training.run import TrainingStep
from nestseg.workflows.comparing.data import ComparisonData, open_data
from nestseg.workflows.comparing.rehearsal import Rehearsal
from nestseg.workflows.comparing.runs import Runs
from nestseg.workflows.comparing.variants import Trial, list_trials, list_variants
from nestseg.workflows.load import load

logger = logging.getLogger(__name__)

CONTENTS = "comparison.json"


class Contents(BaseModel):
    """Which runs and cases the tables show."""

    cases: str
    runs: list[str]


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
    trials = list_trials(variants, seeds)
    root = Path(runs) if runs else out / "runs"
    _check_folders([out, root], [Path(each) for each in (data, test) if each])

    logger.info("Checking %s", data)
    folds = list(dict.fromkeys(trial.choices.get("fold") for trial in trials))
    cases = open_data(Path(data), Path(test) if test else None, requested_plan(trials[0].choices), folds)
    store = Runs(root, cases, Rehearsal(cases, varies_batch="batch" in (vary or {})))
    store.rehearsal.check(variants)
    files = [out / CONTENTS, *comparison_files(out, [each.key for each in cases.training.classes[1:]])]
    outputs = OutputFolder(out, "compare", lambda: files if _read_contents(out) else ())
    outputs.check(files, overwrite or _shows_no_other_runs(out, cases, [store.folder(t) for t in trials]))

    _finish_runs(store, [trial for trial in ranks.share(trials) if not store.result(trial)], ranks, watch)
    gathered([], ranks)  # waits for the other processes

    finished, failed = defaultdict(list), []
    for trial in trials:
        if result := store.result(trial):
            finished[trial.variant].append(result)
        else:
            failed.append(trial)
    comparison = _summed_up({variant: finished[variant] for variant in variants}, failed, cases)
    if ranks.leads:  # an error in another process would have torchrun end this one
        if comparison.runs:
            outputs.clear()
            with outputs.writing(files):
                _write(Path(data), out, comparison, cases)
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


def _shows_no_other_runs(out: Path, cases: ComparisonData, folders: Sequence[Path]) -> bool:
    """Tables are replaced unasked only by ones that show all of their runs on the same cases."""
    shown = _read_contents(out)
    return (
        shown is not None
        and shown.cases == cases.scored.fingerprint
        and {*shown.runs} <= {f.name for f in folders}
    )


def _read_contents(out: Path) -> Contents | None:
    with suppress(OSError, ValueError):
        return Contents.model_validate_json((out / CONTENTS).read_bytes())
    return None


def _finish_runs(
    store: Runs, trials: Sequence[Trial], ranks: Ranks, watch: Callable[[float, str], None] | None
) -> None:
    def show(before: int, progress: TrainingStep) -> None:
        if watch:
            watch((before + progress.done) / len(trials), f"run {before + 1}, step {progress.step:,}")

    if trials and all("time" in trial.choices for trial in trials):
        seconds = round(sum(trial.choices["time"] for trial in trials))
        logger.info("Training will take up to %s, and scoring a little more.", timedelta(seconds=seconds))
    for before, trial in enumerate(trials):
        logger.info("Run %d of %d: %s", before + 1, len(trials), trial)
        store.finish(trial, ranks, partial(show, before))


def _summed_up(
    results: Mapping[str, list[RunResult]], failed: Sequence[Trial], cases: ComparisonData
) -> Comparison:
    """A variant that lacks a fold has not seen what the others have, so it is left out."""
    whole = {
        name: runs for name, runs in results.items() if {run.fold for run in runs} == cases.splits.keys()
    }
    titles = {c.key: class_title(c.key, c.name) for c in cases.training.classes[1:]}
    notes = list(dict.fromkeys([*cases.training.notes, *cases.scored.notes]))
    return Comparison(
        whole, titles, "test" if cases.test else "validation", [str(trial) for trial in failed], notes
    )


def _write(data: Path, out: Path, comparison: Comparison, cases: ComparisonData) -> None:
    def tiles_of(name: str) -> Tiles:
        fold, case = next((f, case) for f in cases.splits for case in cases.to_score(f) if case.name == name)
        scan, reference = cases.load(case)
        predictions = {
            variant: load(next(run.folder for run in runs if run.fold == fold)).analyse(scan).labels
            for variant, runs in comparison.runs.items()
        }
        return case_tiles(scan, reference, predictions)

    names = [run.folder.name for runs in comparison.runs.values() for run in runs]
    write_text(out / CONTENTS, Contents(cases=cases.scored.fingerprint, runs=names).model_dump_json(indent=2))
    details: dict[str, str | int] = {
        "Data": data.resolve().name,
        "Training cases": len(cases.first_split.train),
        "Validation cases": len(cases.first_split.validation),
        "Test cases": len(cases.test),
        "Classes": ", ".join(comparison.classes.values()),
        "Runs": len(names),
        "Device": comparison.first_run.device,
    }
    write_comparison(out, comparison, details, tiles_of)
    logger.info("Wrote %s, with tables and figures beside it.", out / REPORT)


def _raise_failures(store: Runs, failed: Sequence[Trial]) -> None:
    failures = [(trial, store.failure(trial)) for trial in failed]
    if faults := [f"{trial}: {failure.problems[0]}" for trial, failure in failures if failure.is_ours]:
        raise RuntimeError("\n".join(["Some runs failed through a fault of nestseg's.", *faults]))
    raise_together(
        InputError(str(trial), "failed", " ".join(failure.problems).removesuffix("."))
        for trial, failure in failures
    )
