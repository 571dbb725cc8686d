"""From images and masks to a run: a model, its plan, its scores and a report."""

import json
import logging
from contextlib import closing
from dataclasses import dataclass
from functools import cache, partial
from os import PathLike
from pathlib import Path
from time import monotonic
from typing import Any

from torch import nn

from nestseg.datasets import Cases, open_dataset
from nestseg.datasets.given import GivenData, data_list
from nestseg.distributed.data_parallel import LeadingTrainer, follow
from nestseg.distributed.group import Group, joined
from nestseg.distributed.launch import on_devices
from nestseg.distributed.messages import Finished, Opening
from nestseg.distributed.ranks import Ranks
from nestseg.errors import InputError
from nestseg.model.run_folder import RunFolder
from nestseg.networks.device import Device
from nestseg.planning.choices import gather_choices, requested_plan, resumed_plan
from nestseg.planning.explaining import explain
from nestseg.planning.plan import Plan, read_plan
from nestseg.planning.planner import describe_model, make_plan
from nestseg.planning.splits import choose_splits, recorded_splits, with_late_learning
from nestseg.store import ArrayStore
from nestseg.training.budget import budget_for
from nestseg.training.cases import CaseStore
from nestseg.training.checkpoint import read_checkpoint, read_progress
from nestseg.training.losses import Loss
from nestseg.training.outcome import Fitted, Outcome, juries_of, validate
from nestseg.training.own import MakeModule, OwnParts
from nestseg.training.pace import Pace
from nestseg.training.run import Callback, Fit
from nestseg.training.run_writer import RunWriter, claimed
from nestseg.training.starting_weights import starting_network
from nestseg.training.trainer import Trainer
from nestseg.training.tuning import safe_rules
from nestseg.training.validation import Validator
from nestseg.workflows.run_results import check_exports, write_results

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    """A finished run. It can be given wherever a path to one can."""

    path: Path
    plan: Plan
    validation: dict[str, Any]
    """The validation cases' scores, as `evaluate --json` gives them. Without such cases it has no classes."""
    test: dict[str, Any] | None
    """Likewise, where the data states test cases."""

    def __fspath__(self) -> str:
        return str(self.path)


def train(
    data: GivenData,
    out: str | PathLike[str],
    *,
    network: str | MakeModule | nn.Module | None = None,
    loss: str | Loss | None = None,
    callback: Callback | None = None,
    preset: str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    device: str | None = None,
    precision: str | None = None,
    devices: int | None = None,
    started: float | None = None,
    ranks: Ranks | None = None,
    **fields: Any,
) -> Run:
    """Train on `data`, or on a list of them, and write the run to `out`. docs/python.md has examples.

    `fields` are those of the plan, such as `time="5m"`, `folds` or `init`. The time counts from `started`, a
    reading of `time.monotonic`, or else from this call. `devices` is a number of processes on this machine.
    Under torchrun all processes call this and train one run, unless `ranks=Ranks()` has each train alone.
    """
    started, run = started or monotonic(), RunFolder(Path(out))
    source = data_list(data)
    own = OwnParts(*(None if isinstance(part, str) else part for part in (network, loss)))  # type: ignore[arg-type]
    ranks = ranks or Ranks.of_this_process()
    with on_devices(devices, device, ranks, source, own) as place, joined(place) as group:
        if not place.leads:
            finished = follow(group, source, own)
            return Run(run.path, finished.plan, finished.validation, finished.test)
        choices = gather_choices(preset, fields | {"network": network, "loss": loss} | own.fields)
        _check_options(run, source, resume, overwrite)
        with claimed(run, resume, overwrite) as writer:
            request = resumed_plan(run, choices) if writer.is_resuming else requested_plan(choices)
            chosen = Device.select(device, precision, place.local_rank if place.size > 1 else None)
            group.send(Opening(request=request, device=device, precision=precision))
            with closing(Pace()) as pace:
                _train(source, writer, request, own, chosen, group, callback, started, pace)
            writer.delete_checkpoints()
            test = json.loads(run.test_scores.read_bytes()) if run.test_scores.exists() else None
            finished = Finished(
                plan=read_plan(run.plan), validation=json.loads(run.scores.read_bytes()), test=test
            )
        group.send(finished)
        return Run(run.path, finished.plan, finished.validation, finished.test)


def _train(
    data: list[Path | Cases],
    writer: RunWriter,
    request: Plan,
    own: OwnParts,
    device: Device,
    group: Group,
    callback: Callback | None,
    started: float,
    pace: Pace,
) -> None:
    run, arrays, resuming = writer.run, ArrayStore(writer.run.path), writer.is_resuming

    # Check the data, and set cases aside.
    logger.info(
        "Checking %s", ", ".join(str(each) if isinstance(each, Path) else "the cases" for each in data)
    )
    dataset = open_dataset(data, request, arrays)
    splits, record = recorded_splits(run, dataset, request) if resuming else choose_splits(dataset, request)
    if resuming and run.scores.exists():
        logger.info("%s is finished already.", run.path)
        return
    learned = tuple(dict.fromkeys(case for split in splits for case in split.train))

    # Plan. A stopped run keeps its plan and its model, not all of which format version 1 put in the plan.
    plan = own.fitted(request, dataset.channels, len(dataset.classes))
    if not (resuming and plan.tile):
        plan = plan if resuming else with_late_learning(plan, splits)
        plan = make_plan(plan, dataset, learned, device, monotonic() - started)
    logger.info("\n".join(explain(plan, dataset, splits, device, group.ranks.size)))
    is_described = resuming and run.description.exists()
    description = run.read_description() if is_described else describe_model(plan, dataset, learned)
    device, export_seconds = own.checked(plan, description, device), check_exports(own, description)

    # Bring the cases to the working resolution.
    cases = CaseStore(description, arrays)
    cases.description = description.model_copy(update={"familiar": cases.familiar(dataset, learned)})
    rules = cache(partial(safe_rules, list(cases.select(dataset, learned).by_name.values()), description))

    # Train a network for each split, from its checkpoint if it has one.
    make_trainer = partial(LeadingTrainer, group, dataset.fingerprint) if group.ranks.size > 1 else Trainer
    checkpoints, fitted = writer.checkpoints(), list[Fitted]()
    started -= read_progress(checkpoints[-1]).seconds if checkpoints else 0
    for index, split in enumerate(splits):
        is_begun = index < len(checkpoints)
        network = own.build(description) if is_begun else starting_network(plan, description, own, index)
        held_out = cases.select(dataset, split.validation)
        late = held_out if plan.learn_validation else None
        trainer = make_trainer(network, plan, cases.select(dataset, split.train), device, own.loss, late)
        fit = Fit(
            trainer,
            Validator(list(held_out.by_name.values()), cases.description, device),
            {} if plan.tune_finish else juries_of(split.validation),
            budget_for(plan, splits, index, cases, started, export_seconds * len(splits)),
            writer,
            callback,
            [each.checkpoint for each in fitted],
            # The threads change the rounding, and a run in steps must repeat exactly.
            pace if plan.time and device.where.type == "cpu" else None,
        )
        if is_begun:
            fit.restore(read_checkpoint(checkpoints[index]))
        if not fitted:
            writer.begin(plan, record)
        fit.train()
        fitted.append(validate(fit, split.validation, rules()))
        if fit.progress.is_cut_short:
            break

    # Save the model, score it and report.
    write_results(Outcome(fitted, rules()), fit, dataset, splits[: len(fitted)], cases)


def _check_options(run: RunFolder, data: list[Path | Cases], resume: bool, overwrite: bool) -> None:
    if resume and overwrite:
        raise InputError("--resume and --overwrite", "contradict each other", "Give one of them")
    if any(isinstance(each, Path) and each.resolve() == run.path.resolve() for each in data):
        raise InputError(run.path, "is the data's own folder", "Choose another --out")
