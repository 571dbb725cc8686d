"""Planning for cases that are still being painted, and telling when a network has outgrown its plan."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any

import numpy as np

from nestseg.errors import InputError
from nestseg.labels import MaskClass, Segmentation
from nestseg.model.description import Finish, ModelDescription, Preprocessing
from nestseg.model.intensities import sampled_values
from nestseg.model.preprocessing import working_shape
from nestseg.networks.device import Device
from nestseg.painting.cases import PaintedCase
from nestseg.planning.choices import requested_plan
from nestseg.planning.plan import Plan
from nestseg.planning.planner import describe_model, make_plan
from nestseg.scans import Scan

ALWAYS = {"steps": 1, "partial_labels": True, "schedule": "constant", "learning_rate": 2e-3, "warmup": 15}
ALWAYS |= {"encoder_rate": 1, "average_flips": False}  # strokes must show their effect at once
DARK_GROUND, BRIGHT_GROUND, READING_SECONDS = 0.15, 0.7, 0.4
TOLERATED_SCALE, TOLERATED_OVERHANG = 1.6, 0.25
"""A new resolution or window costs much of what was learned, so a plan may be this far off."""


@dataclass(frozen=True)
class PaintedData:
    cases: list[PaintedCase]
    classes: tuple[MaskClass, ...]
    subject, channel_choice = "The project", None

    @property
    def channels(self) -> int:
        return max(case.scan.channels for case in self.cases)

    @property
    def is_volume(self) -> bool:
        return self.cases[0].scan.is_volume

    @property
    def has_instances(self) -> bool:
        return any(case.mask.has_objects for case in self.cases)

    @property
    def stage(self) -> object:
        """This changes when there is so much more to go by that planning is worth doing again."""
        counts = np.array([case.class_counts[1:] for case in self.cases])
        return (
            int(counts.any(1).sum()).bit_length(),
            counts.any(0).tolist(),
            self.has_instances,
            set(self.overlaps),
            self.channels,
        )

    @property
    def overlaps(self) -> Counter[tuple[int, int]]:
        sizes = Counter[tuple[int, int]]()
        for case in self.cases:
            for pair, size in case.overlaps.items():
                sizes[min(pair), max(pair)] += size
        return sizes

    def read(self, case: PaintedCase) -> tuple[Scan, Segmentation]:
        return case.scan, case.mask

    def plan(
        self, device: Device, like: ModelDescription | None, **chosen: Any
    ) -> tuple[Plan, ModelDescription]:
        """`like` is a model whose resolution is to be kept. Only with one may no class be painted yet."""
        if like:  # a probe knows only the strokes, and would overrule all that is taken from that model
            chosen["probe"] = None
        request = requested_plan(
            ALWAYS | {"dims": 2} | chosen | (_resolution(like.preprocessing) if like else {})
        )
        cases = self.cases
        if like and not any(any(case.class_counts[1:]) for case in cases):
            cases = [_with_placeholder(cases[-1])]
        plan = make_plan(request, self, cases, device)
        return plan, describe_model(plan, self, cases)


class Grounds:
    """Whether a folder has both bright things on a dark ground and dark things on a bright one.

    Strokes on one kind then teach the other only if samples are inverted, which elsewhere does harm.
    """

    def __init__(self, unpainted: Iterable[Callable[[], Scan]]) -> None:
        self._unread, self._levels = list(unpainted), list[float]()

    def are_mixed(self, painted: Iterable[Scan]) -> bool:
        deadline = monotonic() + READING_SECONDS
        while self._unread and monotonic() < deadline:
            with suppress(InputError):
                self._levels.append(_ground_level(self._unread.pop()()))
        levels = np.array([*self._levels, *map(_ground_level, painted)])
        return bool((levels < DARK_GROUND).any() and (levels > BRIGHT_GROUND).any())


def _ground_level(scan: Scan) -> float:
    """Where the median lies in the range of the values."""
    low, median, high = np.percentile(np.append(sampled_values(scan)[::17], 0), [1, 50, 99])
    return (median - low) / (high - low) if high > low else np.nan


def suits(earlier: ModelDescription, wanted: ModelDescription, scan: Scan) -> bool:
    old, new = earlier.preprocessing, wanted.preprocessing
    kinds = [(r.volume, r.channels, r.axes, r.dims, r.neighbours, bool(r.size)) for r in (old, new)]
    if kinds[0] != kinds[1] or (wanted.settings.get("probe") and not earlier.settings.get("probe")):
        return False
    for had, needed in zip(old.windows, new.windows, strict=True):
        if had and needed:
            if max(had.low - needed.low, needed.high - had.high) > TOLERATED_OVERHANG * (had.high - had.low):
                return False
        elif had or needed:
            return False
    ratios = np.divide(working_shape(scan, old), working_shape(scan, new))
    return bool(np.abs(np.log(ratios)).max() < np.log(TOLERATED_SCALE))


def with_target(
    network: ModelDescription, wanted: ModelDescription, earlier: ModelDescription
) -> ModelDescription:
    """A network for the classes that are wanted now, which keeps an earlier model's objects and overlaps."""
    count, has_objects = len(wanted.classes), wanted.separates_objects or earlier.separates_objects
    layers = [[index for index in layer if index < count] for layer in earlier.overlapping]
    if layers:
        layers[-1] += range(len(earlier.classes), count)
    overlapping = wanted.overlapping or tuple(tuple(layer) for layer in layers if layer)
    finish = (earlier if earlier.separates_objects else wanted).finish
    changes = {
        "classes": wanted.classes,
        "overlapping": overlapping,
        "separates_objects": has_objects,
        "has_rims": network.has_rims and not overlapping,
        "finish": Finish(speck_share=finish.speck_share),
        "familiar": None,
    }
    return network.model_copy(update=changes)


def with_grid(wanted: ModelDescription, start: ModelDescription) -> ModelDescription:
    """The wanted network, on a starting model's working grid, which is known to suit its objects."""
    recipe = start.preprocessing.model_copy(update={"object_size": None})
    return with_target(wanted.model_copy(update={"preprocessing": recipe}), wanted, start)


def _resolution(recipe: Preprocessing) -> dict[str, Any]:
    fields = recipe.model_dump(include={"spacing", "scale", "size", "dims", "neighbours"})
    return fields | {"slice_axis": recipe.axes[0]}


def _with_placeholder(case: PaintedCase) -> PaintedCase:
    """The planner needs an object to go by. The painted background stands in for one."""
    counts = (0, case.class_counts[0], *case.class_counts[2:])
    mask = Segmentation.from_labels(case.scan, case.mask.classes, np.maximum(case.mask.partial_labels(), 1))
    return replace(case, mask=mask, class_counts=counts)
