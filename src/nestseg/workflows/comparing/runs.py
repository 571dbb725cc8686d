"""Training and scoring the runs of a grid, each in a folder that is found again by its choices."""

import json
import logging
import traceback
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import torch
from pydantic import BaseModel

from nestseg.errors import InputError
from nestseg.files import write_text
from nestseg.inference.torch_engine import untrained_network
from nestseg.metrics.case import score_case
from nestseg.metrics.comparison import RunResult, ScoredCase
from nestseg.metrics.geometry import steps_of
from nestseg.model.run_folder import RunFolder
from nestseg.networks import default_settings
from nestseg.networks.complexity import count_flops, count_parameters
from nestseg.planning.methods import methods_paragraph
from nestseg.planning.plan import Plan
from nestseg.ranks import Ranks
from nestseg.training.loop import Watcher
from nestseg.workflows.comparing.cases import Cases
from nestseg.workflows.comparing.grid import Cell
from nestseg.workflows.comparing.rehearsal import Rehearsal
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
    cases: Cases
    rehearsal: Rehearsal

    def folder(self, cell: Cell) -> Path:
        return self.root / cell.folder_name(self.cases.training.fingerprint)

    def result(self, cell: Cell) -> RunResult | None:
        with suppress(OSError, ValueError):  # absent or damaged, so the run is scored again
            stored = RunResult.model_validate_json(self._result_file(cell).read_bytes())
            return stored.model_copy(update={"folder": self.folder(cell)})
        return None

    def failure(self, cell: Cell) -> Failure:
        return Failure.model_validate_json(self._failure_file(cell).read_bytes())

    def finish(self, cell: Cell, ranks: Ranks, watch: Watcher) -> None:
        """Leave a result or a failure. Only an interruption, or a full disk, stops the other runs."""
        try:
            self._failure_file(cell).unlink(missing_ok=True)
            is_begun = RunFolder(self.folder(cell)).plan.exists()  # and so has its size
            size = {} if is_begun else self.rehearsal.size(cell.choices, self.root / ".sizes")
            # To `train`, None would mean that the planner is to choose.
            fields: dict[str, Any] = {
                name: "none" if value is None else value for name, value in (size | cell.choices).items()
            }
            run = train(
                self.cases.training.path,
                self.folder(cell),
                resume=True,
                watch=watch,
                ranks=Ranks(local_rank=ranks.local_rank),
                **fields,
            )
            write_text(self._result_file(cell), self._score(RunFolder(run.path), run.plan).model_dump_json())
        except Exception as error:
            problems = error.problems if isinstance(error, InputError) else [traceback.format_exc()]
            failure = Failure(problems=problems, is_ours=not isinstance(error, InputError))
            logger.warning("%s failed; the other runs go on. %s", cell, "\n".join(problems))
            write_text(self._failure_file(cell), failure.model_dump_json())

    def _result_file(self, cell: Cell) -> Path:
        return self.folder(cell) / f"scored-{self.cases.scored.fingerprint[:10]}.json"

    def _failure_file(self, cell: Cell) -> Path:
        return self.folder(cell) / "failure.json"

    def _score(self, run: RunFolder, plan: Plan) -> RunResult:
        model, history = load(run.path), json.loads(run.history.read_bytes())
        description, split = model.description, self.cases.splits[plan.fold]
        classes, unit, seconds = self._score_cases(model, plan.fold)
        with torch.device("meta"):
            network = untrained_network(description)
        return RunResult(
            folder=Path(run.path.name),
            seed=plan.seed,
            fold=plan.fold,
            plan=plan.model_dump(mode="json", exclude={"reasons", "seed", "fold"}),
            methods=methods_paragraph(plan, description, split, history["steps"], history["weights"]),
            device=str(self.rehearsal.device),
            width=plan.width or default_settings(plan.network)["width"],
            parameters=count_parameters(network),
            flops=count_flops(network, (1, description.preprocessing.network_channels, *plan.patch)),
            steps=history["steps"],
            seconds=history["seconds"],
            prediction_seconds=seconds,
            losses=history["losses"],
            validation_dice=history["dice"],
            unit=unit,
            classes=classes,
        )

    def _score_cases(self, model: Model, fold: int | None) -> tuple[dict[str, list[ScoredCase]], str, float]:
        """Each class's scores, their unit of length, and the seconds of the median prediction."""
        scored, classes = self.cases.scored, model.description.classes
        has_spacing = all(case.spacing for case in scored.cases)
        by_class: dict[str, list[ScoredCase]] = {item.key: [] for item in classes[1:]}
        seconds = []
        for case in self.cases.to_score(fold):
            scan, reference = self.cases.load(case)
            began = perf_counter()
            prediction = model.analyse(scan)
            seconds.append(perf_counter() - began)
            scores = score_case(
                case.name,
                prediction.labels,
                reference,
                len(classes),
                steps_of(scan) if has_spacing else None,
                predicted_objects=prediction.objects,
                reference_objects=scored.load_instances(case) if scored.has_instances else None,
            )
            for listed, own in zip(by_class.values(), scores.classes, strict=True):
                listed.append(
                    ScoredCase(name=case.name, patient=case.group, counts=own.counts, metrics=own.metrics)
                )
        return by_class, scores.yardstick.unit, median(seconds)
