"""A plan in words."""

from collections.abc import Iterator

from nestseg.datasets import Dataset, Split
from nestseg.networks.device import Device
from nestseg.planning.plan import Plan


def decisions(plan: Plan) -> list[tuple[str, str]]:
    """The fields that were chosen, gathered by reason, as `--set` would spell them."""
    values = plan.model_dump(mode="json")
    by_reason: dict[str, list[str]] = {}
    for name, reason in plan.reasons.items():
        by_reason.setdefault(reason, []).append(f"{name}={_spelled(values[name])}")
    return [(", ".join(fields), reason) for reason, fields in by_reason.items()]


def explain(plan: Plan, dataset: Dataset, split: Split, device: Device) -> Iterator[str]:
    kind = "volumes" if dataset.is_volume else "pictures"
    yield (
        f"{len(split.train)} {kind} to train on and {len(split.validation)} to validate on, "
        f"with {len(dataset.classes) - 1} class(es), on {device}. The plan:"
    )
    for fields, reason in decisions(plan):
        yield f"  {fields}: {reason}"


def _spelled(value: object) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_spelled, value))}]"
    if isinstance(value, float):
        return f"{value:g}"
    return value if isinstance(value, str) else str(value).lower()
