"""What has been said about one case, and the segmentation that it makes with a model's prediction."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from nestseg.labels import UNLABELLED, Region, Segmentation
from nestseg.project_folder.run_lengths import Box, RunLengths, shape_of
from nestseg.project_folder.settings import ProjectSettings
from nestseg.scans import Scan

PAINTED = ("strokes", "prompted")
"""By the brush, and by clicks and boxes."""
CORRECTIONS = (*PAINTED, "outlined")
"""The last is of Cut and Join."""
LABEL_LAYERS = (*CORRECTIONS, "accepted", "imported")
MASK_LAYERS = (*LABEL_LAYERS, "predicted")
"""An earlier one wins. The last is a mask of `predict`, which is no label until it is accepted."""
ORIGINS = {
    "accepted": "parts that a person accepted",
    "imported": "an imported mask",
    "predicted": "an imported prediction",
    "outlined": "objects that a person cut or joined",
    "prompted": "SAM's outlines of a person's clicks",
    "strokes": "a person's strokes",
}

Change = dict[str, RunLengths]


def blank(name: str) -> np.generic:
    """A layer's value where it says nothing. Those that are not of objects are of classes."""
    return np.uint32(0) if name.startswith("objects") else np.uint8(UNLABELLED)


@dataclass(frozen=True)
class Layers:
    """On the scan's grid. Blank layers are left out.

    `MASK_LAYERS` and "objects" say what lies on top. Where that covers something, "beneath1" has its class
    and "objects1" its number, and so on. "clicks" has one pixel for each click.
    """

    shape: tuple[int, ...]
    runs: Change
    undrawn: tuple[int, ...] = ()
    """The classes that the imported mask left out."""

    def __getitem__(self, name: str) -> np.ndarray:
        return self.layer(name).array()

    def layer(self, name: str) -> RunLengths:
        nothing = RunLengths(np.array([blank(name)]), np.array([math.prod(self.shape)]), self.shape)
        return self.runs.get(name, nothing)

    def merged(self, names: Iterable[str]) -> RunLengths:
        """Class indices or `UNLABELLED`. An earlier layer wins."""
        present = [self.runs[name] for name in names if name in self.runs] or [self.layer("")]
        return reduce(lambda top, below: top.combined(below, _over), present)

    def labels(self, *, predicted: bool = False) -> np.ndarray:
        return self.merged(MASK_LAYERS if predicted else LABEL_LAYERS).array()

    def classes_in(self, names: Iterable[str]) -> set[int]:
        return set(np.unique(self.merged(names).values).tolist()) - {UNLABELLED}

    def fills(self, *names: str) -> bool:
        """Whether these layers leave nothing to the model."""
        return UNLABELLED not in self.merged(names or MASK_LAYERS).values

    def within(self, box: Box) -> Self:
        runs = {name: runs.within(box) for name, runs in self.runs.items()}
        return replace(self, shape=shape_of(box, self.shape), runs=runs)

    def translated(self, old: Sequence[int], new: Sequence[int]) -> Self:
        """With other numbers for the classes. A mask gets background in place of any other."""
        table = np.full(UNLABELLED + 1, UNLABELLED, np.uint8)
        table[list(old)] = new
        whole = np.where(table == UNLABELLED, np.uint8(0), table)
        whole[UNLABELLED] = UNLABELLED
        runs = {
            name: runs.translated(whole if name in MASK_LAYERS[3:] else table) if blank(name) else runs
            for name, runs in self.runs.items()
        }
        undrawn = tuple(int(table[each]) for each in self.undrawn if each in old)
        return replace(self, runs=runs, undrawn=undrawn).changed({})

    def changed(self, change: Change) -> Self:
        layers = (self.runs | change).items()
        return replace(self, runs={name: runs for name, runs in layers if (runs.values != blank(name)).any()})

    def written(
        self, name: str, box: Box, where: np.ndarray, mask: Segmentation, objects: bool = True
    ) -> Change:
        """The layers that change when `name` takes a mask of the box. Those above it give way."""
        labels = mask.partial_labels().astype(np.uint8, copy=False)
        top, wanted = mask.labels if mask.objects is None else mask.objects, {name: labels}
        if mask.objects is not None and objects:
            wanted["objects"] = mask.objects
        for old in self._depths:
            wanted |= {each: np.asarray(blank(each)) for each in (f"beneath{old}", f"objects{old}")}
        for depth, layer in enumerate(mask.layers[:-1], 1):
            covered = layer * (layer != top)
            wanted[f"beneath{depth}"] = np.where(covered, mask.classes_in(covered), UNLABELLED)
            if "objects" in wanted:
                wanted[f"objects{depth}"] = covered
        change = {each: self.layer(each).overwritten(box, where, array) for each, array in wanted.items()}
        for above in self.runs.keys() & MASK_LAYERS[: MASK_LAYERS.index(name)]:
            differs = where & (self.runs[above].within(box).array() != labels)
            change[above] = self.runs[above].overwritten(box, differs, UNLABELLED)
        return change

    @property
    def origin(self) -> str:
        """Who made the labels, in words."""
        if not self.fills("accepted"):
            return "; ".join(words for name, words in ORIGINS.items() if name in self.runs)
        sources = [ORIGINS[name] for name in ("imported", "predicted", "prompted") if name in self.runs]
        others = self.merged(name for name in MASK_LAYERS if name not in ("accepted", "outlined"))
        if _over_nothing(self.runs["accepted"], others) or not (sources or "strokes" in self.runs):
            sources.insert(0, "the model's mask")
        if not sources:
            return "a person's strokes, accepted"
        corrected = "corrected and " if self.runs.keys() & {"strokes", "outlined"} else ""
        return f"{' with '.join(sources)}, {corrected}accepted by a person"

    def segmentation(
        self,
        grid: Scan,
        settings: ProjectSettings,
        prediction: Segmentation | None = None,
        names: Sequence[str] = MASK_LAYERS,
    ) -> Segmentation:
        """The layers of these names, over the prediction. Without one, the rest is unlabelled."""
        if prediction and not self.runs:
            return prediction
        stored, may_overlap = self, settings.may_overlap()
        before = self.merged(name for name in names if name not in PAINTED).array()
        if prediction:
            is_open = before == UNLABELLED
            np.copyto(before, prediction.labels, casting="unsafe", where=is_open)
            if len(prediction.layers) > 1:
                change = self.written("predicted", (), is_open, prediction, objects=False)
                stored = self.changed({name: change[name] for name in change if name.startswith("beneath")})
                for pair in overlaps_in(prediction):
                    may_overlap[pair] = True
        is_painted = bool(self.runs.keys() & PAINTED)
        labels = _over(self.merged(PAINTED).array(), before) if is_painted else before
        unlabelled = labels == UNLABELLED
        if has_gaps := unlabelled.any():
            labels = labels * ~unlabelled
        predicted = prediction.objects if prediction else None
        top = Segmentation(grid, settings.classes, (labels,))
        if predicted is not None or "objects" in self.runs:
            from nestseg.project_folder.objects import numbered, without_overpainted

            if predicted is not None and is_painted:
                predicted = without_overpainted(predicted, self.merged(PAINTED).array())
            known = self["objects"].view(np.int32) if "objects" in self.runs else None
            covered = [int(self.layer(f"objects{depth}").values.max()) for depth in self._depths]
            objects = numbered(
                labels, predicted, known, max(covered, default=0) if self.keeps_numbers else None
            )
            top = Segmentation.from_labels(grid, settings.classes, labels, objects)
        if stored._depths or (is_painted and may_overlap.any()):
            top = stored._with_beneath(top, before, may_overlap)
        drawn = self.classes_in((*CORRECTIONS, "accepted")) if self.undrawn else ()
        undrawn = tuple(index for index in self.undrawn if index not in drawn)
        return replace(top, unlabelled=unlabelled if has_gaps else None, undrawn=undrawn)

    @property
    def keeps_numbers(self) -> bool:
        """Whether objects are shown under their stored numbers, and not numbered anew from 1."""
        return bool(self._depths or self.runs.keys() & {"imported", "predicted"})

    @property
    def _depths(self) -> list[str]:
        return [name.removeprefix("beneath") for name in self.runs if name.startswith("beneath")]

    def _with_beneath(self, top: Segmentation, before: np.ndarray, may_overlap: np.ndarray) -> Segmentation:
        """Under a stroke, only a class that is known to lie under the stroke's class stays."""
        from scipy.ndimage import find_objects

        is_repainted, planes = (top.labels != before) | (self.merged(PAINTED).array() == 0), [top.layers[0]]
        table = None if top.object_classes is None else dict(enumerate(top.object_classes.tolist()))
        covered = [(self[f"beneath{depth}"], f"objects{depth}") for depth in self._depths]
        for classes, name in (*covered, (np.where(is_repainted, before, UNLABELLED), "objects")):
            stays = (classes % UNLABELLED > 0) & (~is_repainted | may_overlap[classes, top.labels])
            planes.append((classes if table is None else self[name].view(np.int32)) * stays)
            if table is not None:
                pairs = np.unique([planes[-1][stays], classes[stays]], axis=1)
                table |= {number: index for number, index in pairs.T.tolist() if not table.get(number)}
        stack = np.stack(planes)
        regions = [
            Region(table[code] if table else code, box[1:], (stack[box] == code).any(0), code if table else 0)
            for code, box in enumerate(find_objects(stack), 1)
            if box
        ]
        regions.sort(key=lambda region: -np.count_nonzero(region.inside))
        return Segmentation.from_regions(top.grid, top.classes, regions) if regions else top


def overlaps_in(mask: Segmentation) -> Counter[tuple[int, int]]:
    """The pixels of each class that lie beneath another, by those two classes."""
    sizes = Counter[tuple[int, int]]()
    for classes in map(mask.classes_in, mask.layers[:-1]):
        is_covered = (classes > 0) & (classes != mask.labels)
        pairs, counts = np.unique([classes[is_covered], mask.labels[is_covered]], axis=1, return_counts=True)
        sizes.update(dict(zip(map(tuple, pairs.T.tolist()), counts.tolist(), strict=True)))
    return sizes


def _over(top: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.where(top == UNLABELLED, below, top)


def _over_nothing(mask: RunLengths, others: RunLengths) -> bool:
    """Whether the mask has foreground where the others say nothing."""
    return bool(mask.combined(others, lambda own, other: (own > 0) & (other == UNLABELLED)).values.any())
