"""Training and scoring the runs of a comparison, each in a folder that is found again by its choices."""

import json
import logging
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import torch
from pydantic import BaseModel

from nestseg.datasets import Case
from nestseg.distributed.ranks import Ranks
from nestseg.errors import InputError, raise_together
from nestseg.files import write_text
from nestseg.inference.prediction import Prediction
from nestseg.inference.torch_engine import untrained_network
from nestseg.metrics.case import STORED_SCORES, CaseScores
from nestseg.metrics.comparison import Comparison, RunResult
from nestseg.metrics.summary import class_title
from nestseg.model.run_folder import RunFolder
from nestseg.networks import default_settings
from nestseg.networks.complexity import count_flops, count_parameters
from nestseg.networks.device import Device
from nestseg.planning.plan import Plan
from nestseg.scans import Scan
from nestseg.scoring import score_each
from nestseg.training.run import Callback, TrainingStep
from nestseg.workflows.comparing.data import ComparisonData
from nestseg.workflows.comparing.plans import shared_capacity
from nestseg.workflows.comparing.variants import Trial
from nestseg.workflows.load import Model, load
from nestseg.workflows.train import train

logger = logging.getLogger(__name__)

FAILURE = "failure.json"
TIMED_CASES = 5


class Failure(BaseModel):
    problems: list[str]
    is_ours: bool
    """False where the user can fix it."""


@dataclass(frozen=True)
class Runs:
    root: Path
    data: ComparisonData
    device: Device
    is_device_stated: bool
    varies_batch: bool

    def folder(self, trial: Trial) -> Path:
        device = [str(self.device)] * self.is_device_stated
        return self.root / trial.folder_name(self.data.training_key, *device)

    def load(self, folder: Path) -> Model:
        return load(folder, **self._device_options)

    def result(self, trial: Trial) -> RunResult | None:
        with suppress(OSError, ValueError):  # absent or damaged, so the run is scored again
            stored = RunResult.model_validate_json(self._result_file(trial).read_bytes())
            return stored.model_copy(update={"folder": self.folder(trial)})
        return None

    def finish(self, trials: Sequence[Trial], watch: Callable[[float, str], None] | None) -> None:
        """Leave a result or a failure for each. Only an interruption, or a full disk, stops the others."""

        def show(before: int, step: TrainingStep) -> None:
            if watch:
                watch((before + step.done) / len(trials), f"run {before + 1}, step {step.step:,}")

        for before, trial in enumerate(trials):
            logger.info("Run %d of %d: %s", before + 1, len(trials), trial)
            try:
                (self.folder(trial) / FAILURE).unlink(missing_ok=True)
                plan = self._train(trial, partial(show, before))
                write_text(self._result_file(trial), self._score(self.folder(trial), plan).model_dump_json())
            except Exception as error:
                problems = error.problems if isinstance(error, InputError) else [traceback.format_exc()]
                failure = Failure(problems=problems, is_ours=not isinstance(error, InputError))
                logger.warning("%s failed; the other runs go on. %s", trial, "\n".join(problems))
                write_text(self.folder(trial) / FAILURE, failure.model_dump_json())

    def comparison(self, trials: Sequence[Trial], rank_by: str | None) -> Comparison:
        """A variant that lacks a fold has not seen what the others have, so it is left out."""
        data, failed = self.data, []
        finished: dict[str, list[RunResult]] = {trial.variant: [] for trial in trials}
        for trial in trials:
            if result := self.result(trial):
                finished[trial.variant].append(result)
            else:
                failed.append(str(trial))
        scored = [case for runs in finished.values() for run in runs for case in run.cases]
        return Comparison(
            runs={
                name: runs for name, runs in finished.items() if {r.fold for r in runs} == data.splits.keys()
            },
            classes={each.key: class_title(each.key, each.name) for each in data.training.classes[1:]},
            scored_on="test" if data.test else "validation",
            knows_patients=data.scored.knows_patients,
            failures=failed,
            notes=data.notes,
            rank_by=rank_by,
            has_objects=data.training.has_instances and any(case.has_true_objects for case in scored),
        )

    def raise_failures(self, trials: Sequence[Trial]) -> None:
        failures = {
            str(trial): Failure.model_validate_json((self.folder(trial) / FAILURE).read_bytes())
            for trial in trials
            if not self.result(trial)
        }
        if faults := [f"{name}: {each.problems[0]}" for name, each in failures.items() if each.is_ours]:
            raise RuntimeError("\n".join(["Some runs failed through a fault of nestseg's.", *faults]))
        raise_together(
            InputError(name, "failed", " ".join(each.problems).removesuffix("."))
            for name, each in failures.items()
        )

    @property
    def _device_options(self) -> dict[str, Any]:
        return {
            "device": self.device.where.type,
            "precision": str(self.device.precision).removeprefix("torch."),
        }

    def _result_file(self, trial: Trial) -> Path:
        return self.folder(trial) / f"scored-{self.data.scored_key[:10]}.json"

    def _train(self, trial: Trial, callback: Callback) -> Plan:
        folder, choices = self.folder(trial), trial.choices
        if not RunFolder(folder).plan.exists():
            sizes = self.root / ".sizes"
            choices = shared_capacity(choices, self.data, self.device, sizes, self.varies_batch) | choices
        # To `train`, None would mean that the planner is to choose.
        fields = {name: "none" if value is None else value for name, value in choices.items()}
        options: dict[str, Any] = self._device_options | fields
        return train(self.data.path, folder, resume=True, callback=callback, ranks=Ranks(), **options).plan

    def _score(self, folder: Path, plan: Plan) -> RunResult:
        run, model, seconds = RunFolder(folder), self.load(folder), []

        def timed(_: Case, scan: Scan) -> Prediction:
            began = perf_counter()
            prediction = model.analyse(scan)
            seconds.append(perf_counter() - began)
            return prediction

        data, cases = self.data, self.data.to_score(plan.fold)
        if own := self._own_scores(run, cases):
            for case in cases[:: -(-len(cases) // TIMED_CASES)]:
                timed(case, data.read(case)[0])
        scores = own or score_each(data.scored, cases, timed, data.training)
        history, description = json.loads(run.history.read_bytes()), model.description
        with torch.device("meta"):
            network = untrained_network(description)
        return RunResult(
            folder=Path(folder.name),
            seed=plan.seed,
            fold=plan.fold,
            plan=plan.model_dump(mode="json", exclude={"reasons", "seed", "fold"}),
            methods=history.get("methods", ""),
            device=str(self.device),
            width=plan.width or default_settings(plan.network)["width"],
            parameters=count_parameters(network),
            flops=count_flops(network, (1, description.preprocessing.network_channels, *plan.patch)),
            steps=history["steps"],
            seconds=history["seconds"],
            prediction_seconds=median(seconds),
            losses=history["losses"],
            validation_dice=history["dice"],
            keys=[each.key for each in data.training.classes[1:]],
            cases=scores,
            is_tuned_on_cases=not (own or data.test),
            score_name=description.target.score_name,
        )

    def _own_scores(self, run: RunFolder, cases: Sequence[Case]) -> list[CaseScores]:
        """Those that training gave, with tuning cross-fitted. Format version 1 kept none."""
        if self.data.scored is not self.data.training:
            return []
        record = run.read_data()
        if not {case.name for case in cases} <= {*record.validation, *record.test}:
            raise InputError(run.path, "was trained on another split", "Move it away, to train it again")
        if not run.case_scores.exists():
            return []
        by_name = {each.name: each for each in STORED_SCORES.validate_json(run.case_scores.read_bytes())}
        return [by_name[case.name] for case in cases]
