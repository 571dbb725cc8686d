"""A plan in words."""

from collections.abc import Iterator, Sequence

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


def explain(
    plan: Plan, dataset: Dataset, splits: Sequence[Split], device: Device, processes: int
) -> Iterator[str]:
    yield from dataset.notes
    kind, (train, validation, _) = "volumes" if dataset.is_volume else "pictures", splits[0]
    cases = f"{len(train)} {kind} to train on and {len(validation) or 'none'} to validate on"
    if plan.fits > 1:
        cases = f"{len(train) + len(validation)} {kind} to cross-validate on in {plan.folds} folds"
    yield f"{cases}, with {len(dataset.classes) - 1} class(es), on {device}. The plan:"
    for fields, reason in decisions(plan):
        yield f"  {fields}: {reason}"
    if processes > 1:
        yield f"{processes} processes each take a batch of {plan.batch} in every step."


def _spelled(value: object) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_spelled, value))}]"
    if isinstance(value, float):
        return f"{value:g}"
    return value if isinstance(value, str) else str(value).lower()
