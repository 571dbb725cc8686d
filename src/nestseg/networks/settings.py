"""The values that each setting of a network may have."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

from nestseg.errors import InputError
from nestseg.networks.attention import ATTENTION
from nestseg.networks.resnet import LAYOUTS

Rule = tuple[Callable[[Any], bool], str]


def _whole(value: object, low: int, high: int) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and low <= int(value) <= high


def _between(low: int, high: int) -> Rule:
    return lambda value: _whole(value, low, high), f"a whole number from {low} to {high}"


def _is_pooling(levels: object, dims: object) -> bool:
    return isinstance(levels, Sequence) and all(
        isinstance(factors, Sequence) and len(factors) == dims and all(_whole(f, 1, 8) for f in factors)
        for factors in levels
    )


def impossible_values(name: str, settings: Mapping[str, Any]) -> Iterator[InputError]:
    """One error for each value that no network could take."""
    dims = settings.get("dims")
    rules: dict[str, Rule] = {
        "channels": _between(1, 4096),
        "classes": _between(1, 4096),
        "width": _between(1, 512),
        "depth": _between(1, 7),
        "dims": _between(2, 3),
        "stride": _between(1, 8),
        "attention_ratio": _between(1, 512),
        "dropout": (lambda p: isinstance(p, Real) and 0 <= float(p) < 1, "a share from 0 to below 1"),
        "lean": (lambda flag: isinstance(flag, bool), "true or false"),
        "attention": (lambda kind: kind in list(ATTENTION), f"one of {', '.join(ATTENTION)}"),
        "encoder": (lambda kind: kind in [None, *LAYOUTS], f"one of {', '.join(LAYOUTS)}, or leave it out"),
        "pooling": (
            lambda levels: levels is None or _is_pooling(levels, dims),
            f"a list that holds, for each pair of levels, {dims} factors from 1 to 8",
        ),
    }
    for key, (allowed, remedy) in rules.items():
        if key in settings and not allowed(settings[key]):
            yield InputError(name, f"{key} cannot be {settings[key]!r}", f"Give {remedy}")
