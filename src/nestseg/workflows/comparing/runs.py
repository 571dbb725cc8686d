"""Training and scoring the runs of a grid, each in a folder that is found again by its choices."""

import json
import logging
import traceback
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median
from time import perf_counter
from typing import Any

import torch
from pydantic import BaseModel

from nestseg.datasets import Case
from nestseg.distributed.ranks import Ranks
from nestseg.errors import InputError
from nestseg.files import write_text
from nestseg.inference.predictor import Prediction
from nestseg.inference.torch_engine import untrained_network
from nestseg.metrics.comparison import RunResult, ScoredCase
from nestseg.metrics.summary import Evaluation
from nestseg.model.run_folder import RunFolder
from nestseg.networks import default_settings
from nestseg.networks.complexity import count_flops, count_parameters
from nestseg.planning.plan import Plan
from nestseg.scans import Scan
from nestseg.scoring import score_cases
from nestseg.training.run import Callback
from nestseg.workflows.comparing.data import ComparisonData
from nestseg.workflows.comparing.rehearsal import Rehearsal
from nestseg.workflows.comparing.variants import Trial
from nestseg.workflows.load import Model, load
from nestseg.workflows.train import train

logger = logging.getLogger(__name__)


class Failure(BaseModel):
    problems: list[str]
    is_ours: bool
    """False where the user can mend it."""


@dataclass(frozen=True)
class Runs:
    root: Path
    cases: ComparisonData
    rehearsal: Rehearsal

    def folder(self, trial: Trial) -> Path:
        return self.root / trial.folder_name(self.cases.training.fingerprint)

    def result(self, trial: Trial) -> RunResult | None:
        with suppress(OSError, ValueError):  # absent or damaged, so the run is scored again
            stored = RunResult.model_validate_json(self._result_file(trial).read_bytes())
            return stored.model_copy(update={"folder": self.folder(trial)})
        return None

    def failure(self, trial: Trial) -> Failure:
        return Failure.model_validate_json(self._failure_file(trial).read_bytes())

    def finish(self, trial: Trial, ranks: Ranks, callback: Callback) -> None:
        """Leave a result or a failure. Only an interruption, or a full disk, stops the other runs."""
        try:
            self._failure_file(trial).unlink(missing_ok=True)
            is_begun = RunFolder(self.folder(trial)).plan.exists()  # and so has its size
            size = {} if is_begun else self.rehearsal.size(trial.choices, self.root / ".sizes")
            # To `train`, None would mean that the planner is to choose.
            fields: dict[str, Any] = {
                name: "none" if value is None else value for name, value in (size | trial.choices).items()
            }
            run = train(
                self.cases.training.path,
                self.folder(trial),
                resume=True,
                callback=callback,
                ranks=Ranks(local_rank=ranks.local_rank),
                **fields,
            )
            write_text(self._result_file(trial), self._score(RunFolder(run.path), run.plan).model_dump_json())
        except Exception as error:
            problems = error.problems if isinstance(error, InputError) else [traceback.format_exc()]
            failure = Failure(problems=problems, is_ours=not isinstance(error, InputError))
            logger.warning("%s failed; the other runs go on. %s", trial, "\n".join(problems))
            write_text(self._failure_file(trial), failure.model_dump_json())

    def _result_file(self, trial: Trial) -> Path:
        return self.folder(trial) / f"scored-{self.cases.scored.fingerprint[:10]}.json"

    def _failure_file(self, trial: Trial) -> Path:
        return self.folder(trial) / "failure.json"

    def _score(self, run: RunFolder, plan: Plan) -> RunResult:
        model, history = load(run.path), json.loads(run.history.read_bytes())
        description = model.description
        evaluation, seconds = self._score_cases(model, plan.fold)
        with torch.device("meta"):
            network = untrained_network(description)
        return RunResult(
            folder=Path(run.path.name),
            seed=plan.seed,
            fold=plan.fold,
            plan=plan.model_dump(mode="json", exclude={"reasons", "seed", "fold"}),
            methods=history.get("methods", ""),
            device=str(self.rehearsal.device),
            width=plan.width or default_settings(plan.network)["width"],
            parameters=count_parameters(network),
            flops=count_flops(network, (1, description.preprocessing.network_channels, *plan.patch)),
            steps=history["steps"],
            seconds=history["seconds"],
            prediction_seconds=seconds,
            losses=history["losses"],
            validation_dice=history["dice"],
            yardstick=evaluation.yardstick,
            diagonal=mean(case.diagonal for case in evaluation.cases),
            classes=_by_class(evaluation),
        )

    def _score_cases(self, model: Model, fold: int | None) -> tuple[Evaluation, float]:
        """With the seconds of the median prediction."""
        seconds = []

        def timed(_: Case, scan: Scan) -> Prediction:
            began = perf_counter()
            prediction = model.analyse(scan)
            seconds.append(perf_counter() - began)
            return prediction

        evaluation = score_cases(self.cases.scored, self.cases.to_score(fold), timed, self.cases.training)
        return evaluation, median(seconds)


def _by_class(evaluation: Evaluation) -> dict[str, list[ScoredCase]]:
    patients = evaluation.patients
    return {
        key: [
            ScoredCase(
                name=case.name,
                group=case.group,
                patient=patients.get(case.name),
                counts=case.classes[at].counts,
                metrics=case.classes[at].metrics,
            )
            for case in evaluation.cases
        ]
        for at, key in enumerate(evaluation.classes)
    }
