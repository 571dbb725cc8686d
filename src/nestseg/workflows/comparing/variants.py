"""The variants that a comparison trains, and the runs of each."""

import hashlib
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nestseg.datasets import DataOptions
from nestseg.errors import InputError, raise_together
from nestseg.networks import default_settings
from nestseg.planning.choices import BUDGETS, gather_choices, parse_value, requested_plan
from nestseg.planning.plan import Plan

DEFAULT = "default"
"""In place of a network's name: the planner's own choice."""
MOST_RUNS = 1000
SPLIT_FIELDS = (
    *DataOptions.model_fields, "split_seed", "validation_share", "most_validation_cases", "fold", "folds",
    "all_cases",
)  # fmt: skip

Choices = dict[str, Any]


@dataclass(frozen=True)
class Trial:
    """A run that is to be trained: one variant, with one seed and fold."""

    variant: str
    choices: Choices

    def __str__(self) -> str:
        repeats = (f"{name} {self.choices[name]}" for name in ("seed", "fold") if name in self.choices)
        return ", ".join([self.variant, *repeats])

    def folder_name(self, *circumstances: str) -> str:
        """Equal for equal choices and circumstances, such as the data, so that a run is found again."""
        fold = f"-fold{self.choices['fold']}" if "fold" in self.choices else ""
        network = self.choices.get("network", DEFAULT)
        return f"{network}-seed{self.choices['seed']}{fold}-{digest(self.choices, *circumstances)}"


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:10]


def parse_axes(texts: Iterable[str]) -> dict[str, list[Any]]:
    """Such as `loss=ce,dice` or `patch=[64,64],[96,96]`."""
    axes: dict[str, list[Any]] = {}
    for text in texts:
        name, equals, values = (part.strip() for part in text.partition("="))
        if not equals:
            raise InputError(f"--vary {text}", "gives no values", "Write FIELD=A,B, such as loss=ce,dice")
        listed = parse_value(f"[{values}]")
        if not isinstance(listed, list):
            listed = [parse_value(value.strip()) for value in re.split(r",(?![^\[]*\])", values)]
        axes.setdefault(name, []).extend(listed)
    return axes


def list_axes(
    networks: str | Sequence[str] | None, vary: Mapping[str, Sequence[Any]]
) -> dict[str, Sequence[Any]]:
    """The values of each field that is varied."""
    if networks is None:
        return dict(vary)
    if "network" in vary:
        raise InputError("--networks and --vary network", "each names the networks", "Give one of them")
    names = networks.split(",") if isinstance(networks, str) else networks
    return {"network": [name.strip() for name in names if name.strip()], **vary}


def list_variants(axes: Mapping[str, Sequence[Any]], options: Mapping[str, Any]) -> dict[str, Choices]:
    """The checked choices of every combination, by its name. `preset` may be an axis or an option."""
    _check_axes(axes, options)
    shown = [name for name, values in axes.items() if len(values) > 1] or list(axes)
    variants: dict[str, Choices] = {}
    with listing_problems() as problems:
        for values in itertools.product(*axes.values()):
            own = dict(zip(axes, values, strict=True))
            words = (_in_words(name, own[name], axes[name]) for name in shown)
            try:
                choices = _choices({**options, **own})
            except InputError as error:
                problems.append(error)
                continue
            variant = " ".join(words) or choices.get("network", DEFAULT)
            if twin := next((name for name, other in variants.items() if other == choices), None):
                problems.append(InputError(variant, f"is the same as {twin}", "Name each value once"))
            variants[variant] = choices
    return _on_one_split(variants)


def list_trials(variants: Mapping[str, Choices], seeds: int) -> list[Trial]:
    """Seed by seed, so that a comparison that is cut short has every variant."""
    plan = Plan(**next(iter(variants.values())))
    folds = plan.folds if plan.folds and plan.fold is None else 0
    if seeds < 1:
        raise InputError(f"--seeds {seeds}", "would train nothing", "Give 1 or more")
    _check_count(len(variants) * seeds * max(folds, 1))
    return [
        Trial(variant, choices | {"seed": choices.get("seed", 0) + offset} | fold)
        for offset in range(seeds)
        for fold in [{"fold": number} for number in range(folds)] or [{}]
        for variant, choices in variants.items()
    ]


@contextmanager
def listing_problems() -> Iterator[list[InputError]]:
    """Raise the errors in the list together, and those that several variants share only once."""
    problems: list[InputError] = []
    yield problems
    raise_together({str(error): error for error in problems}.values())


def _in_words(name: str, value: object, values: Sequence[Any]) -> str:
    """A file goes by its own name, since the folders above it may name a patient."""
    if name in ("preset", "init"):
        names = [Path(str(each)).name for each in values]
        at = values.index(value)
        value = names[at] if names.count(names[at]) == 1 else f"{names[at]}#{at + 1}"
    return str(value) if name == "network" else f"{name}={value}"


def _check_axes(axes: Mapping[str, Sequence[Any]], options: Mapping[str, Any]) -> None:
    count = 1
    for name, values in axes.items():
        option = "--networks" if name == "network" else f"--vary {name}"
        if name in ("seed", "fold"):
            raise InputError(option, "gives repeats, not variants", f"Use --{name}s N")
        if not values:
            raise InputError(option, "has no values", "List them with commas between")
        if options.get(name) is not None:
            raise InputError(option, f"contradicts the one {name} that is also given", "Give one of them")
        count *= len(values)
    _check_count(count)


def _check_count(runs: int) -> None:
    if runs > MOST_RUNS:
        raise InputError(
            "The comparison", f"has {runs:,} runs, and the limit is {MOST_RUNS:,}", "Compare fewer"
        )


def _choices(options: dict[str, Any]) -> Choices:
    choices = gather_choices(options.pop("preset", None), options)
    if choices.get("network") == DEFAULT:
        del choices["network"]
    if not BUDGETS & choices.keys():
        choices["time"] = _request(choices).time
    # Naming the published attention changes nothing, so it shares the run that leaves it out.
    published = default_settings(choices["network"]) if "network" in choices else {}
    if "attention" in choices and choices["attention"] == published.get("attention"):
        del choices["attention"]
    return choices


def _request(choices: Choices) -> Plan:
    """For one run. Unlike `train`, a comparison gives each fold the whole budget."""
    return requested_plan(({"fold": 0} if choices.get("folds") else {}) | choices)


def _on_one_split(variants: dict[str, Choices]) -> dict[str, Choices]:
    plans = [_request(choices) for choices in variants.values()]
    caps = {plan.most_validation_cases for plan in plans}
    if len(caps) > 1 and not any("most_validation_cases" in choices for choices in variants.values()):
        # The planner caps the validation cases by the time, which differs here.
        fewest = {"most_validation_cases": min(filter(None, caps))}
        return _on_one_split({variant: choices | fewest for variant, choices in variants.items()})
    raise_together(
        InputError(name, "differs between variants, which must share their cases", "Give it one value")
        for name in SPLIT_FIELDS
        if len({getattr(plan, name) for plan in plans}) > 1
    )
    return variants
