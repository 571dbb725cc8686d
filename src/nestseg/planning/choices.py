"""The user's own choices of plan fields: from a preset, a TOML file or options."""

import difflib
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from importlib import resources
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from nestseg.datasets import DataOptions
from nestseg.errors import InputError, raise_together
from nestseg.model.description import OWN
from nestseg.model.run_folder import RunFolder
from nestseg.networks import default_settings
from nestseg.planning.draft import Draft
from nestseg.planning.plan import CHOSEN, Plan, read_plan

BUDGETS = {"time", "steps", "epochs"}
SECONDS = {"h": 3600, "m": 60, "s": 1}
DEFAULT_SECONDS = 300.0
SECONDS_PER_VALIDATION_CASE = 4
OVERRULED = {"pretrained", "probe", "window"}
"""The planner may have had to set these against the user's choice."""
PRESETS = resources.files("nestseg.planning") / "presets"


def gather_choices(preset: str | Path | None, options: Mapping[str, Any]) -> dict[str, Any]:
    """The preset's fields with the options over them, checked. An option of None is no choice."""
    chosen = _checked({name: value for name, value in options.items() if value is not None}, "Option")
    preset_fields = _checked(_read_preset(preset), str(preset)) if preset else {}
    if BUDGETS & chosen.keys():
        preset_fields = {name: value for name, value in preset_fields.items() if name not in BUDGETS}
    return preset_fields | chosen


def requested_plan(choices: Mapping[str, Any]) -> Plan:
    """The choices, with the budget and the split, which must be settled before any case is measured."""
    draft = Draft(Plan(**choices, reasons=dict.fromkeys(choices, CHOSEN)))
    plan = draft.plan if BUDGETS & choices.keys() else draft.choose("the default", time=DEFAULT_SECONDS)
    if plan.network != OWN:
        default_settings(plan.network)  # refuses an unknown name
    if plan.fold is not None and not plan.folds:
        raise InputError(f"fold {plan.fold}", "needs the number of folds", "Add, for example, --folds 5")
    if plan.fold is not None and plan.all_cases:
        raise InputError("--all and fold", "contradict each other", "Leave out fold, to train every fold")
    if plan.time and not (plan.folds or plan.all_cases or "validation_share" in draft):
        most = max(round(plan.time / SECONDS_PER_VALIDATION_CASE), 4)
        draft.choose("scoring more would take time from training", most_validation_cases=most)
    return draft.plan


def resumed_plan(run: RunFolder, choices: Mapping[str, Any]) -> Plan:
    """The plan that a run was begun with, which the choices must not contradict."""
    plan = read_plan(run.plan)
    # A run of format version 1 may have to answer a question that its data did not raise then.
    unasked = (choices.keys() & DataOptions.model_fields.keys()) - plan.model_fields_set
    plan = plan.model_copy(update={name: choices[name] for name in unasked})
    for name, value in choices.items():
        if (saved := getattr(plan, name)) != value and not (
            name in OVERRULED and plan.reasons.get(name) != CHOSEN
        ):
            raise InputError(
                run.path,
                f"was begun with {name} {saved}, not {value}",
                "Leave that out to resume, or train anew with --init to go on from this run",
            )
    return plan


def parse_assignments(texts: Iterable[str]) -> dict[str, Any]:
    """Such as `batch=8` or `patch=[96,96]`."""
    fields = {}
    for text in texts:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not equals:
            raise InputError(text, "is not an assignment", "Write FIELD=VALUE, such as batch=8")
        if name not in Plan.model_fields:
            raise _unknown_field(name, "Option")
        fields[name] = parse_value(value)
    return fields


def parse_value(text: str) -> Any:
    """A TOML value, or else the text itself."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def parse_duration(text: str) -> float:
    """`90s`, `5m` or `1h30m` in seconds."""
    part = r"(\d+(?:\.\d+)?)\s*(?:(h)(?:ours?|r)?|(m)(?:in(?:ute)?s?)?|(s)(?:ec(?:ond)?s?)?)\s*"
    text = text.strip().lower()
    if not re.fullmatch(f"(?:{part})+", text):
        raise InputError(f"--time {text}", "is not a duration with a unit", "Write it like 90s, 5m or 1h30m")
    return sum(float(number) * SECONDS["".join(unit)] for number, *unit in re.findall(part, text))


def preset_names() -> list[str]:
    return sorted(file.name.removesuffix(".toml") for file in PRESETS.iterdir())


def _read_preset(preset: str | Path) -> dict[str, Any]:
    file = PRESETS / f"{preset}.toml" if preset in preset_names() else Path(preset)
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(
            preset, "is no preset and no readable file", f"Give a TOML file, or {', '.join(preset_names())}"
        ) from error
    except ValueError as error:
        raise InputError(preset, f"is not valid TOML ({error})", "Mend it, and save it as UTF-8") from error


def _checked(fields: dict[str, Any], source: str) -> dict[str, Any]:
    if len(budgets := sorted(BUDGETS & fields.keys())) > 1:
        raise InputError(f"{source} {' and '.join(budgets)}", "each sets the budget", "Give only one of them")
    fields = {name: _spelled_out(name, value) for name, value in fields.items()}
    try:
        plan = Plan(**fields)
    except ValidationError as error:
        raise_together(_explained(error, source))
    return {name: getattr(plan, name) for name in fields}


def _spelled_out(name: str, value: Any) -> Any:
    if name == "time" and isinstance(value, str):
        return parse_duration(value)
    if isinstance(value, PathLike):
        return fspath(value)
    # TOML has no null, but for these two "none" is an answer.
    return None if value == "none" and name not in ("attention", "unlabelled") else value


def _explained(error: ValidationError, source: str) -> Iterator[InputError]:
    for problem in error.errors():
        name = str(problem["loc"][0])
        if problem["type"] == "extra_forbidden":
            yield _unknown_field(name, source)
        else:
            yield InputError(f"{source} {name}", f"cannot be {problem['input']!r}", problem["msg"])


def _unknown_field(name: str, source: str) -> InputError:
    (nearest,) = difflib.get_close_matches(name, Plan.model_fields, n=1, cutoff=0)
    return InputError(f"{source} {name}", "is no field of the plan", f"The nearest is {nearest}")
