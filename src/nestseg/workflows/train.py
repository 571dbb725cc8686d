"""From a folder of images and masks to a run: a model, its plan, its scores and a report."""

import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any

from pydantic import TypeAdapter

from nestseg.datasets import Dataset, Split
from nestseg.errors import InputError
from nestseg.files import write_text
from nestseg.model.run_folder import DataRecord, RunFolder, write_record
from nestseg.networks.device import Device
from nestseg.planning.choices import gather_choices
from nestseg.planning.describing import describe_model, inherit
from nestseg.planning.draft import Draft
from nestseg.planning.explaining import explain
from nestseg.planning.memory import fit_to_memory
from nestseg.planning.plan import Plan, read_plan
from nestseg.planning.planner import begin_plan, complete_plan
from nestseg.planning.profile import Profile, profile_cases
from nestseg.ranks import Ranks
from nestseg.training.assembly import assemble, conclude
from nestseg.training.claim import claimed
from nestseg.training.loop import Watcher
from nestseg.training.starting_weights import starting_network
from nestseg.training.team import Team, joined
from nestseg.workflows.run_report import write_run_report
from nestseg.workflows.train_devices import on_devices
from nestseg.workflows.train_following import Briefing, arithmetic_of, device_of, follow, open_split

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


RESULT = TypeAdapter(tuple[Plan, dict[str, Any]])


def train(
    data: str | Path,
    out: str | Path,
    *,
    preset: str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    devices: int | None = None,
    watch: Watcher | None = None,
    started: float | None = None,
    ranks: Ranks | None = None,
    **fields: Any,
) -> Run:
    """Train on `data` and write the run to `out`.

    `fields` are those of the plan, such as `time="5m"`, `network`, `seed` or `init`. `watch` is called after
    each step. The time counts from `started`, a reading of `time.monotonic`, or else from this call.
    `devices` is a number of processes on this machine. Under torchrun all processes call this and train
    one run by process 0's options, unless `ranks=Ranks()` has each train alone.
    """
    started, data, run = started or monotonic(), Path(data), RunFolder(Path(out))
    with (
        on_devices(devices, ranks or Ranks.of_this_process(), data, run.path) as place,
        joined(place) as team,
    ):
        if not place.leads:
            follow(team, data, run.path)
            return Run(run.path, *RESULT.validate_json(team.share()))
        choices = gather_choices(preset, fields)
        _check_options(run, data, resume, overwrite)
        with claimed(run):
            resuming = resume and run.plan.exists()
            if not resuming and not overwrite:
                _check_free(run, resume)
            _lead(team, data, run, choices, resuming, watch, started)
            run.checkpoint.unlink(missing_ok=True)
            result = read_plan(run.plan), json.loads(run.scores.read_bytes())
        team.share(RESULT.dump_json(result))
        return Run(run.path, *result)


def _lead(
    team: Team,
    data: Path,
    run: RunFolder,
    choices: Mapping[str, Any],
    resuming: bool,
    watch: Watcher | None,
    started: float,
) -> None:
    draft, device = _saved_draft(run, choices) if resuming else begin_plan(choices), device_of(team)
    team.share(draft.plan.model_dump_json().encode())
    logger.info("Checking %s", data)
    dataset, split = open_split(data, draft.plan, run.cache)
    if resuming:
        _check_unchanged(run, dataset)
        if run.scores.exists():
            logger.info("%s is finished already.", run.path)
            team.share()
            return

    profile = profile_cases(dataset, split.train)
    plan = read_plan(run.plan) if resuming else _new_plan(draft, dataset, profile, device, started)
    logger.info("\n".join([*dataset.notes, *explain(plan, dataset, split, device)]))
    if team.ranks.size > 1:
        logger.info("%d processes each take a batch of %d in every step.", team.ranks.size, plan.batch)
    model = describe_model(plan, dataset, profile)
    briefing = Briefing(
        plan=plan, model=model, fingerprint=dataset.fingerprint, arithmetic=arithmetic_of(device)
    )
    team.share(briefing.model_dump_json().encode())

    has_checkpoint = resuming and run.checkpoint.exists()
    start = plan.model_copy(update={"init": None, "pretrained": None}) if has_checkpoint else plan
    network = starting_network(start, model)
    training = assemble(run, plan, model, network, dataset, split, device, started, team)
    team.agree()  # no process has met bad input
    if has_checkpoint:
        training.resume()
    if resuming:
        _record_data(run, dataset, split)  # it may have moved
    elif _taken(run):
        training.make_room = partial(_begin, run, plan, dataset, split)
    else:
        _begin(run, plan, dataset, split)

    training.until_done(watch)
    outcome = conclude(training)
    evaluation = write_run_report(training, outcome, dataset, split)
    write_text(run.scores, json.dumps(evaluation.to_json(), indent=2) + "\n")


def _new_plan(draft: Draft, dataset: Dataset, profile: Profile, device: Device, started: float) -> Plan:
    if draft.plan.init:
        inherit(draft, dataset)
    plan = complete_plan(draft, dataset, profile, device, monotonic() - started)
    if not device.is_cuda:
        return plan
    return fit_to_memory(draft, dataset.channels * (2 * plan.neighbours + 1), len(dataset.classes), device)


def _check_options(run: RunFolder, data: Path, resume: bool, overwrite: bool) -> None:
    if resume and overwrite:
        raise InputError("--resume and --overwrite", "contradict each other", "Give one of them")
    if data.resolve() == run.path.resolve():
        raise InputError(run.path, "is the data's own folder", "Choose another --out")


def _taken(run: RunFolder) -> list[Path]:
    return [file for file in run.files if file.exists()]


def _check_free(run: RunFolder, resume: bool) -> None:
    taken = _taken(run)
    if resume and taken == [run.data]:  # killed just before its plan was saved, or someone else's file
        run.read_data()
    elif taken:
        resumable = ", go on with --resume," if run.plan.exists() else ""
        raise InputError(
            run.path,
            f"already holds a run ({taken[0].name})",
            f"Choose another --out{resumable} or replace it with --overwrite",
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
    # The plan goes last and comes last, so that --resume can take up whatever a kill leaves.
    for file in sorted(run.files, key=lambda file: file == run.plan):
        if file != run.data:
            file.unlink(missing_ok=True)
    _record_data(run, dataset, split)
    write_record(run.plan, plan)


def _record_data(run: RunFolder, dataset: Dataset, split: Split) -> None:
    names = {side: tuple(case.name for case in cases) for side, cases in split._asdict().items()}
    write_record(run.data, DataRecord(path=dataset.path.resolve(), fingerprint=dataset.fingerprint, **names))
