"""Planning variants without training them: to find their faults first, and to give their runs one size."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

from nestseg.errors import InputError
from nestseg.files import write_text
from nestseg.model.inputs import check_kind
from nestseg.networks import build_network
from nestseg.networks.device import Device
from nestseg.planning.choices import BUDGETS, requested_plan
from nestseg.planning.plan import Plan
from nestseg.planning.planner import describe_model, make_plan
from nestseg.workflows.comparing.data import ComparisonData
from nestseg.workflows.comparing.variants import Choices, digest, listing_problems

TIMED_FIELDS = ("width", "batch")
"""What the planner fits to the time by measuring this machine."""
LIGHT_FIELDS = {
    "seed", "fold", "loss", "optimiser", "learning_rate", "weight_decay", "schedule", "period", "warmup",
    "dropout", "attention", "attention_ratio", "checks", "tune_finish",
}  # fmt: skip
"""These change a step's cost so little that runs which differ only in them should have one size."""


class Rehearsal:
    def __init__(self, cases: ComparisonData, *, varies_batch: bool = False) -> None:
        self.cases, self.varies_batch, self.device = cases, varies_batch, Device.select()

    def check(self, variants: Mapping[str, Choices]) -> None:
        """Refuse whatever `train`, or scoring after it, would refuse."""
        with listing_problems() as problems:
            for choices in variants.values():
                try:
                    self._check({n: value for n, value in choices.items() if n not in BUDGETS} | {"steps": 1})
                except InputError as error:
                    problems.append(error)

    def size(self, choices: Choices, folder: Path) -> dict[str, Any]:
        """Timed once and kept in `folder`. Timed for each run, chance would make seeds differ in width."""
        if "time" not in choices:
            return {}
        if self.varies_batch:  # or a larger batch would also get a narrower network
            choices = {name: value for name, value in choices.items() if name != "batch"}
        heavy = {name: value for name, value in choices.items() if name not in LIGHT_FIELDS}
        kept = folder / f"{digest(heavy, self.cases.training.fingerprint)}.json"
        with FileLock(kept.with_suffix(".lock")):
            if not kept.exists():
                write_text(kept, self._plan(choices).model_dump_json(include=set(TIMED_FIELDS)))
            return json.loads(kept.read_bytes())

    def _check(self, choices: Choices) -> None:
        plan = self._plan(choices)
        model = describe_model(plan, self.cases.training, self.cases.first_split.train)
        with torch.device("meta"):  # shapes without weights
            channels = model.preprocessing.network_channels
            network = build_network(plan.network, channels, model.outputs, **plan.network_settings)
        # A process's first optimiser takes seconds to import, which the first run alone would pay.
        torch.optim.SGD(network.parameters())
        if self.cases.test:
            check_kind(self.cases.load(self.cases.test[0])[0], model.preprocessing)

    def _plan(self, choices: Choices) -> Plan:
        return make_plan(
            requested_plan(choices), self.cases.training, self.cases.first_split.train, self.device
        )
