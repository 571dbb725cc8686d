"""The labelled cases that the network learns from, kept in step with the project's files."""

import time
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage

from nestseg.errors import InputError
from nestseg.inference.frames import goes_frame_by_frame
from nestseg.labels import MaskClass, Segmentation
from nestseg.labels.numbering import sizes_of
from nestseg.model.description import ModelDescription
from nestseg.model.inputs import check_kind
from nestseg.painting.history import EditHistory, Fingerprint
from nestseg.painting.images import Images
from nestseg.painting.predictions import cropped
from nestseg.project_folder import Box, CaseRecord
from nestseg.project_folder.layers import LABEL_LAYERS, MASK_LAYERS, PAINTED, overlaps_in
from nestseg.scans import Scan, to_canonical
from nestseg.store import FIRST_SEGMENT_BYTES, ArrayStore

THICK = 4
"""An outline has this many pixels for each that borders on unlabelled ones. A stroke has half its width."""
MOST_IMPORTED = 24
"""Of the imported masks that nobody has touched. Memory and the wait would otherwise grow with the folder."""


@dataclass(frozen=True, eq=False)
class PaintedCase:
    scan: Scan
    mask: Segmentation
    told_apart: np.ndarray | None
    """Where the mask's objects have been cut, joined, clicked, accepted or imported."""
    class_counts: tuple[int, ...]
    unlabelled: int
    overlaps: Mapping[tuple[int, int], int]
    adds_foreground: bool
    """Whether the person has brought some, and not only taken away or accepted the model's."""
    checksum: int

    @property
    def shape(self) -> tuple[int, ...]:
        return to_canonical(self.scan).shape

    @property
    def spacing(self) -> tuple[float, ...] | None:
        return to_canonical(self.scan).spacing

    @property
    def undrawn(self) -> tuple[int, ...]:
        return self.mask.undrawn

    def labels_in(self, box: Box) -> np.ndarray:
        return self.mask.mapped(lambda array: array[box], cropped(self.scan, box)).partial_labels()

    def outlined(self) -> np.ndarray | None:
        """Where objects are whole, and no mere strokes: told apart, thick, or enclosed by other labels."""
        if self.mask.unlabelled is None:
            return None
        objects = np.asarray(self.mask.numbered().objects)
        sizes, is_open = sizes_of(objects), ndimage.binary_dilation(self.mask.unlabelled)
        is_whole = (sizes > THICK * np.bincount(objects[is_open], minlength=len(sizes)))[objects]
        return is_whole if self.told_apart is None else is_whole | self.told_apart

    def with_classes(self, classes: tuple[MaskClass, ...]) -> Self:
        """Any first few of the project's classes, among which are all that it holds."""
        undrawn = tuple(index for index in self.undrawn if index < len(classes))
        counts = (*self.class_counts, *[0] * len(classes))[: len(classes)]
        return replace(self, mask=replace(self.mask, classes=classes, undrawn=undrawn), class_counts=counts)


class Loaded(NamedTuple):
    record: CaseRecord
    scan: Scan
    parts: dict[str, PaintedCase]
    """The case itself or, to a model of pictures, each labelled picture of a stack."""


class PaintedCases:
    def __init__(self, history: EditHistory, images: Images) -> None:
        self.history, self.images = history, images
        self.arrays = ArrayStore(history.folder.path, FIRST_SEGMENT_BYTES)
        self.loaded: dict[str, Loaded] = {}
        """The one that was labelled first comes first."""
        self.refusals: dict[str, str] = {}
        self._tried: dict[str, object] = {}

    @property
    def parts(self) -> dict[str, PaintedCase]:
        return {name: part for each in self.loaded.values() for name, part in each.parts.items()}

    def refresh(self, model: ModelDescription | None, seconds: float) -> bool:
        """Read the cases that have changed, and return whether there was time for all."""
        deadline, settings = time.monotonic() + seconds, self.history.folder.settings()
        wanted, predicted = self._wanted(has_start=bool(settings.start))
        for case in self._tried.keys() - wanted.keys():
            self.forget(case)
        for case, record in wanted.items():
            stamp = record.revision, predicted and "predicted" in record.layers, settings.removed_ids
            # A case that was refused is tried again once its image has been fixed.
            if self._tried.get(case) == (stamp, case in self.refusals and self.images.stamp(case)):
                continue
            if time.monotonic() > deadline:
                return False
            try:
                self.loaded = self.loaded | {case: self._read(case, predicted, model)}
                self.refusals.pop(case, None)
            except InputError as error:
                self.forget(case)
                self.refusals[case] = str(error)
            self._tried[case] = stamp, case in self.refusals and self.images.stamp(case)
        return True

    def forget(self, case: str) -> None:
        self.loaded = {other: each for other, each in self.loaded.items() if other != case}
        self._tried.pop(case, None)
        self.refusals.pop(case, None)

    def _wanted(self, has_start: bool) -> tuple[dict[str, CaseRecord], bool]:
        """And whether imported predictions count. They give a start, but would drown the corrections."""
        records = {case: each for case, each in self.history.records().items() if case in self.images.sources}
        predicted = not has_start and all(record.state != "accepted" for record in records.values())
        # Clicks alone outline a few objects and say nothing of the rest, so they wait for Accept.
        touched = {
            case: each
            for case, each in reversed(records.items())
            if each.state in ("painted", "accepted") and {*each.layers} & {*LABEL_LAYERS} != {"prompted"}
        }
        imported = sorted(
            case
            for case, each in records.items()
            if each.state == "imported" and (each.has_labels or predicted)
        )
        spread = imported[:: max(len(imported) // MOST_IMPORTED, 1)][:MOST_IMPORTED]
        return touched | {case: records[case] for case in spread}, predicted

    def _read(self, case: str, predicted: bool, model: ModelDescription | None) -> Loaded:
        scan, earlier = self.images.scan(case, keep=False), self.loaded.get(case)
        record, layers = self.history.read(case, image := self.images.fingerprint(scan))
        by_frame = model and goes_frame_by_frame(scan, model)
        self._check_fits(scan.frame(0) if by_frame else scan, model)
        if earlier and Fingerprint(earlier.record.shape, earlier.record.checksum) == image:
            scan = earlier.scan
        else:
            scan, earlier = replace(scan, array=self.arrays.put(scan.array)), None
        names = MASK_LAYERS if predicted else LABEL_LAYERS
        mask = layers.segmentation(scan, self.history.folder.settings(), names=names)
        told_apart = layers["objects"] > 0 if mask.has_objects else None
        stored = partial(_stored, adds=any(layers.classes_in((*PAINTED, "imported"))), arrays=self.arrays)
        if not by_frame:
            return Loaded(record, scan, {case: stored(mask, told_apart)})
        parts = {}
        for k in range(scan.shape[2]):
            in_frame, name = partial(scan.in_frame, k=k), f"{case}/{k}"
            if mask.unlabelled is None or not in_frame(mask.unlabelled).all():
                part = stored(
                    mask.mapped(in_frame, scan.frame(k)), None if told_apart is None else in_frame(told_apart)
                )
                before = earlier and earlier.parts.get(name)
                parts[name] = before if before and before.checksum == part.checksum else part
        return Loaded(record, scan, parts)

    def _check_fits(self, scan: Scan, model: ModelDescription | None) -> None:
        if model:
            check_kind(scan, model.preprocessing)
        elif other := next((each.scan for each in self.loaded.values()), None):
            is_grey_or_colour = not scan.is_volume and {scan.channels, other.channels} <= {1, 3}
            if scan.is_volume != other.is_volume or not (
                scan.channels == other.channels or is_grey_or_colour
            ):
                cause = "differs in its axes or channels from the images that are painted already"
                raise InputError(scan.source or "The image", cause, "Keep each kind in a project of its own")


def _stored(mask: Segmentation, told_apart: np.ndarray | None, adds: bool, arrays: ArrayStore) -> PaintedCase:
    counts = np.zeros(len(mask.classes), int)
    for region in mask.regions():
        counts[region.class_index] += np.count_nonzero(region.inside)
    unlabelled = 0 if mask.unlabelled is None else int(np.count_nonzero(mask.unlabelled))
    counts[0] = mask.labels.size - np.count_nonzero(mask.labels) - unlabelled
    checksum = zlib.crc32(np.ascontiguousarray(mask.layers[-1]).data, zlib.crc32(counts.data))
    told_apart = None if told_apart is None else arrays.put(told_apart)
    kept = mask.mapped(arrays.put, mask.grid)
    return PaintedCase(
        mask.grid, kept, told_apart, tuple(counts.tolist()), unlabelled, overlaps_in(mask), adds, checksum
    )
