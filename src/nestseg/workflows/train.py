"""From a folder of images and masks to a run: a model, its plan, its scores and a report."""

import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Any

from nestseg.datasets import DataOptions, Dataset, Split, open_dataset, split_cases
from nestseg.errors import InputError
from nestseg.files import write_text
from nestseg.model.run_folder import DataRecord, RunFolder, write_record
from nestseg.networks.device import Device
from nestseg.planning.choices import gather_choices
from nestseg.planning.describing import describe_model, inherit
from nestseg.planning.draft import Draft
from nestseg.planning.explaining import explain
from nestseg.planning.plan import Plan, read_plan
from nestseg.planning.planner import begin_plan, complete_plan
from nestseg.planning.profile import profile_cases
from nestseg.ranks import Ranks
from nestseg.training.assembly import assemble, conclude
from nestseg.training.claim import claimed
from nestseg.training.loop import Watcher
from nestseg.training.starting_weights import starting_network
from nestseg.workflows.run_report import write_run_report

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    """A finished run. It can be given wherever a path to one can."""

    path: Path
    plan: Plan
    validation: dict[str, Any]
    """The validation cases' scores, as `evaluate --json` gives them."""

    def __fspath__(self) -> str:
        return str(self.path)


def train(
    data: str | Path,
    out: str | Path,
    *,
    preset: str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    watch: Watcher | None = None,
    started: float | None = None,
    ranks: Ranks | None = None,
    **fields: Any,
) -> Run:
    """Train on `data` and write the run to `out`.

    `fields` are those of the plan, such as `time="5m"`, `network`, `seed` or `init`. `watch` is called after
    each step. The time counts from `started`, a reading of `time.monotonic`, or else from this call.
    """
    started, run = started or monotonic(), RunFolder(Path(out))
    ranks = ranks or Ranks.of_this_process()
    choices = gather_choices(preset, fields)
    _check_out(run, Path(data), resume, overwrite)
    with claimed(run):
        resuming = resume and run.plan.exists()
        draft = _saved_draft(run, choices) if resuming else begin_plan(choices)
        if resuming and run.scores.exists():
            logger.info("%s is finished already.", run.path)
            return _finished(run)

        logger.info("Checking %s", data)
        dataset, split = open_split(Path(data), draft.plan, run.cache)
        profile, device = profile_cases(dataset, split.train), Device.best()
        if resuming:
            _check_unchanged(run, dataset)
            plan = read_plan(run.plan)
        else:
            if draft.plan.init:
                inherit(draft, dataset)
            plan = complete_plan(draft, dataset, profile, device, monotonic() - started)
        logger.info("\n".join([*dataset.notes, *explain(plan, dataset, split, device)]))

        model = describe_model(plan, dataset, profile)
        has_checkpoint = resuming and run.checkpoint.exists()
        start = plan.model_copy(update={"init": None, "pretrained": None}) if has_checkpoint else plan
        training = assemble(run, plan, model, starting_network(start, model), dataset, split, device, started)
        if has_checkpoint:
            training.resume()
        else:
            _begin(run, plan, dataset, split)

        training.until_done(watch)
        outcome = conclude(training)
        evaluation = write_run_report(training, outcome, dataset, split)
        write_text(run.scores, json.dumps(evaluation.to_json(), indent=2) + "\n")
        run.checkpoint.unlink(missing_ok=True)
        return _finished(run)


def open_split(data: Path, plan: Plan, cache: Path | None = None) -> tuple[Dataset, Split]:
    dataset = open_dataset(
        data, DataOptions(labels=plan.labels, group=plan.group, instances=plan.instances), cache
    )
    share, most = plan.validation_share, plan.most_validation_cases
    return dataset, split_cases(
        dataset, seed=plan.split_seed, share=share, most=most, fold=plan.fold, folds=plan.folds
    )


def _check_out(run: RunFolder, data: Path, resume: bool, overwrite: bool) -> None:
    if resume and overwrite:
        raise InputError("--resume and --overwrite", "contradict each other", "Give one of them")
    if data.resolve() == run.path.resolve():
        raise InputError(run.path, "is the data's own folder", "Choose another --out")
    # A run that was killed before its plan was saved has nothing to lose.
    taken = [file for file in run.files if file.exists() and not (resume and file == run.data)]
    if taken and not overwrite and not (resume and run.plan.exists()):
        raise InputError(
            run.path,
            f"already holds a run ({taken[0].name})",
            "Choose another --out, go on with --resume, or replace it with --overwrite",
        )


def _saved_draft(run: RunFolder, choices: Mapping[str, Any]) -> Draft:
    plan = read_plan(run.plan)
    for name, value in choices.items():
        if (saved := getattr(plan, name)) != value and (name, saved) != ("pretrained", None):
            raise InputError(
                run.path,
                f"was begun with {name} {saved}, not {value}",
                "Leave that out to resume, or train anew with --init to go on from this run",
            )
    return Draft(dict(plan))


def _check_unchanged(run: RunFolder, dataset: Dataset) -> None:
    if run.read_data().fingerprint != dataset.fingerprint:
        raise InputError(
            dataset.path,
            f"is not the data that {run.path} was begun on, or has changed since",
            "Restore it to resume, or train anew with --init to go on from this run",
        )


def _begin(run: RunFolder, plan: Plan, dataset: Dataset, split: Split) -> None:
    for file in run.files:
        file.unlink(missing_ok=True)
    names = {side: [case.name for case in cases] for side, cases in split._asdict().items()}
    write_record(run.data, DataRecord(path=dataset.path.resolve(), fingerprint=dataset.fingerprint, **names))
    write_record(run.plan, plan)


def _finished(run: RunFolder) -> Run:
    return Run(run.path, read_plan(run.plan), json.loads(run.scores.read_bytes()))
