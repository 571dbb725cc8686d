"""What each tool does to a case's layers. Each function gives the layers that change."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import ndimage

from nestseg.errors import InputError
from nestseg.labels import UNLABELLED, Region, Segmentation
from nestseg.painting.predictions import cropped
from nestseg.painting.prompts import Answer, Prompt
from nestseg.project_folder import Box, Layers, RunLengths
from nestseg.project_folder.layers import Change, blank
from nestseg.project_folder.objects import cut_apart, without_overpainted
from nestseg.project_folder.run_lengths import shape_of, whole


def painted(layers: Layers, box: Box, strokes: np.ndarray) -> Change:
    change = {"strokes": layers.layer("strokes").overwritten(box, strokes != UNLABELLED, strokes)}
    if "objects" in layers.runs and strokes.shape == layers.shape:
        change["objects"] = RunLengths.of(without_overpainted(layers["objects"], strokes))
    return change


def erased(layers: Layers, box: Box, where: np.ndarray) -> Change:
    return {name: runs.overwritten(box, where, int(blank(name))) for name, runs in layers.runs.items()}


def accepted(layers: Layers, box: Box, mask: Segmentation) -> Change:
    """One slice does not say which of its objects go on in the next, so it leaves them to the model."""
    everywhere, is_whole = np.ones(mask.shape, bool), mask.shape == layers.shape
    return layers.written("accepted", box, everywhere, replace(mask, unlabelled=None), objects=is_whole)


def prompted(layers: Layers, shown: Segmentation, prompt: Prompt, answer: Answer) -> Change:
    """It replaces the strokes in its way, or the click would not be obeyed."""
    where = answer.where if answer.piece is None else answer.where | answer.piece
    change = {"prompted": layers.layer("prompted").overwritten(answer.box, where, answer.labels)}
    change["strokes"] = layers.layer("strokes").overwritten(answer.box, answer.where, UNLABELLED)
    if answer.piece is not None and shown.has_objects:
        change["objects"] = layers.layer("objects").overwritten(
            answer.box, answer.piece, _next_number(layers)
        )
    if prompt.opposite is None:
        pixel = tuple(slice(index, index + 1) for index in prompt.point)
        change["clicks"] = layers.layer("clicks").overwritten(
            pixel, np.ones([1] * len(pixel), bool), prompt.label
        )
    return change


@dataclass(frozen=True)
class Touched:
    """The objects under a gesture. The arrays cover `box`, which holds those objects."""

    box: Box
    mask: Segmentation
    numbers: list[int]
    gesture: np.ndarray
    plane: np.ndarray
    """The slice that the gesture was made on."""

    @classmethod
    def find(cls, case: str, mask: Segmentation, scope: Box, gesture: np.ndarray, plane: Box) -> Self:
        """The `mask` covers `scope` of the grid, and the gesture covers `plane` of the mask."""
        mask = mask.numbered()
        assert mask.objects is not None
        if not (numbers := sorted(set(np.unique(mask.objects[plane][gesture]).tolist()) - {0})):
            raise InputError(case, "has no object there", "Draw over an outlined object")
        box = whole((), mask.shape)
        if len(mask.layers) == 1:
            boxes = ndimage.find_objects(mask.objects)
            sides = zip(*(boxes[number - 1] for number in numbers), strict=True)
            box = tuple(slice(min(s.start for s in side), max(s.stop for s in side)) for side in sides)
        drawn, on_plane = np.zeros((2, *mask.shape), bool)
        drawn[plane], on_plane[plane] = gesture, True
        offsets = [span.start or 0 for span in scope] or [0] * len(box)
        placed = tuple(slice(span.start + by, span.stop + by) for span, by in zip(box, offsets, strict=True))
        part = replace(mask, unlabelled=None).mapped(lambda array: array[box], cropped(mask.grid, box))
        return cls(placed, part, numbers, drawn[box], on_plane[box])

    @property
    def regions(self) -> list[Region]:
        return [region for region in self.mask.regions() if region.number in self.numbers]

    def replaced(self, layers: Layers, name: str, regions: list[Region], objects: bool = True) -> Change:
        """With these in place of the touched objects. A region without a number gets a new one."""
        mask, where = self.mask, np.zeros(self.mask.shape, bool)
        for region in self.regions:
            where[region.box] |= region.inside
        change: Change = {}
        if objects and len(mask.layers) > 1 and "objects" not in layers.runs:
            # What lies on top does not tell whose the covered pixels are, so all objects get numbers now.
            change = layers.written("outlined", self.box, mask.labels > 0, mask)
            del change["outlined"]
            layers = layers.changed(change)
        stored = layers.layer("objects").within(self.box).values * layers.keeps_numbers
        first = max(_next_number(layers), len(np.asarray(mask.object_classes)))
        made = [
            region if region.number and region.number in stored else region._replace(number=first + at)
            for at, region in enumerate(regions)
        ]
        made += [region for region in mask.regions() if region.number not in self.numbers]
        made.sort(key=lambda region: -np.count_nonzero(region.inside))
        changed = Segmentation.from_regions(mask.grid, mask.classes, made).numbered()
        return change | layers.written(name, self.box, where, changed, objects)


def deleted(layers: Layers, touched: Touched) -> Change:
    return touched.replaced(layers, "strokes", [], objects="objects" in layers.runs)


def joined(layers: Layers, touched: Touched) -> Change:
    """The largest object gives its class and its number."""
    if len(regions := touched.regions) < 2:
        raise InputError("The line", "touches only one object", "Draw it from one object into the other")
    inside = np.zeros(touched.mask.shape, bool)
    for region in regions:
        inside[region.box] |= region.inside
    largest = max(regions, key=lambda region: np.count_nonzero(region.inside))
    return touched.replaced(
        layers, "outlined", [largest._replace(box=whole((), inside.shape), inside=inside)]
    )


def cut(layers: Layers, touched: Touched) -> Change:
    """An object's largest piece keeps its number."""
    pieces, crossed = [], []
    for region in touched.regions:
        parts = cut_apart(region.inside, touched.gesture[region.box], touched.plane[region.box])
        if parts is not None:
            found, sizes = np.unique(parts[parts > 0], return_counts=True)
            crossed.append(region.number)
            for at, part in enumerate(found[np.argsort(-sizes)]):
                pieces.append(region._replace(inside=parts == part, number=0 if at else region.number))
    if not pieces:
        raise InputError("The line", "cuts no object in two", "Draw it right across, from outside to outside")
    return replace(touched, numbers=crossed).replaced(layers, "outlined", pieces)


def _next_number(layers: Layers) -> int:
    return 1 + max(
        (int(runs.values.max()) for name, runs in layers.runs.items() if not blank(name)), default=0
    )


def checked_array(case: str, given: np.ndarray, shape: tuple[int, ...], box: Box) -> np.ndarray:
    array, wanted = np.asarray(given), shape_of(box, shape)
    if array.shape != wanted:
        raise InputError(
            case, f"has the grid {wanted}, but the array is {array.shape}", "Give one on that grid"
        )
    return array


def checked_strokes(case: str, strokes: np.ndarray, classes: int) -> np.ndarray:
    values = np.unique(strokes[strokes != UNLABELLED]).tolist()
    if wrong := [value for value in values if value not in range(classes + 1)]:
        remedy = f"Use 0 for the background, 1 to {classes} for the classes and {UNLABELLED} for unpainted"
        raise InputError(case, f"cannot be painted with {wrong[0]!r}", remedy)
    return strokes.astype(np.uint8, copy=False)
