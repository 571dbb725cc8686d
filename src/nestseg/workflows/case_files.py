"""What is written for one predicted case. Only masks lie at the top as images, for `evaluate` to read."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nestseg.datasets import companion_paths, without_repeated_channels
from nestseg.files import replacing, write_text
from nestseg.formats import ScanSource, mask_format, scan_name, write_array
from nestseg.formats.format import Loss
from nestseg.inference.prediction import Prediction
from nestseg.labels import MaskClass, Segmentation
from nestseg.measuring.tables import CASES, OBJECTS, Row, Table, measured_rows
from nestseg.model.description import ModelDescription
from nestseg.model.inputs import with_model_channels
from nestseg.scans import Scan
from nestseg.scans.choices import choose_channels

UNLIKE = "unlike_training_data"
DOUBT = Table(
    "doubt.csv",
    ("case", "doubt", UNLIKE, "differences"),
    order=lambda row: (-float(row["doubt"]), row["case"]),
)
TABLES = OBJECTS, CASES._replace(columns=(*CASES.columns, UNLIKE)), DOUBT


class WrittenCase(NamedTuple):
    paths: list[Path]
    """The mask is the last."""
    rows: tuple[list[Row], ...]
    """For each of `TABLES`."""
    classes: tuple[MaskClass, ...]
    numbers_objects: bool
    """The mask itself holds the objects' numbers."""
    lost: dict[Loss, str]
    objects: Path | None = None
    """A slide's rows of objects.csv, which are too many to hold."""
    regions: Sequence[Row] = ()


@dataclass(frozen=True)
class CaseWriter:
    model: ModelDescription | None
    """Only probabilities and overlays need one."""
    format: str = "as-input"
    probabilities: bool = False
    overlays: bool = False
    channels: str | None = None
    """Those that the model was shown, and so an overlay shows. The tables measure every channel."""

    @property
    def choices(self) -> str:
        return self.format + " probabilities" * self.probabilities + " overlays" * self.overlays

    def targets(self, folder: Path, source: ScanSource) -> list[Path]:
        """A scan that cannot have a mask in this format is refused."""
        if source.slide_endings:
            return [folder / f"{source.name}{ending}" for ending in source.slide_endings]
        overlay = [self._overlay_path(folder, source)] if self.overlays else []
        mask = mask_format(self.format).path(folder, source)
        return [mask, *self._chance_paths(folder, source), *overlay, *self._usual_companions(mask)]

    def write(self, folder: Path, source: ScanSource, scan: Scan, prediction: Prediction) -> WrittenCase:
        paths = []
        if (chances := prediction.probabilities) is not None:
            for index, target in enumerate(self._chance_paths(folder, source)):
                paths.append(write_array(target, chances[..., index], scan))
        if self.overlays:
            paths.append(self._write_overlay(self._overlay_path(folder, source), scan, prediction))
        masks, numbers_objects, lost = self.write_mask(
            folder, source, replace(prediction.segmentation, grid=scan)
        )
        rows = self.rows(source.name, scan, prediction)
        return WrittenCase(paths + masks, rows, prediction.segmentation.classes, numbers_objects, lost)

    def write_mask(
        self, folder: Path, source: ScanSource, mask: Segmentation
    ) -> tuple[list[Path], bool, dict[Loss, str]]:
        """The files, with the mask itself last; whether that numbers the objects; and what none holds."""
        chosen = mask_format(self.format)
        lost = chosen.cannot_hold(mask, file := chosen.write(chosen.path(folder, source), mask))
        numbers_objects = mask.has_objects and "objects" not in lost
        if self.format != "as-input":
            return [file], numbers_objects, lost
        companions = write_companions(file, mask, numbers_objects, self._overlapping_classes())
        return [*companions, file], numbers_objects, {}

    def rows(self, name: str, scan: Scan, prediction: Prediction) -> tuple[list[Row], ...]:
        image = without_repeated_channels(scan)
        objects, cases = measured_rows(name, image, prediction.segmentation, prediction.is_by_frame)
        flag = {UNLIKE: "yes" if prediction.differences else "no"}
        doubt = {"doubt": round(prediction.doubt, 4), "differences": "; ".join(prediction.differences)}
        return objects, [row | flag for row in cases], [{"case": name} | doubt | flag]

    def _write_overlay(self, target: Path, scan: Scan, prediction: Prediction) -> Path:
        from nestseg.report.overlays import overlay

        shown, mask = scan, replace(prediction.segmentation, grid=scan)
        if self.channels:
            shown = choose_channels(scan, self.channels)
        elif self.model:
            shown = with_model_channels(scan, self.model.preprocessing)
        with replacing(target) as partial:
            overlay(shown, mask).save(partial)
        return target

    def _overlapping_classes(self) -> list[int]:
        return [index for layer in self.model.overlapping for index in layer if index] if self.model else []

    def _usual_companions(self, mask: Path) -> list[Path]:
        """Those that will be written for every case."""
        if self.format != "as-input" or not self.model:
            return []
        paths = companion_paths(mask, self.model.classes)
        are_typed = self.model.target.finds_objects and len(self.model.classes) > 2
        return [paths.instances] * are_typed + [paths.classes[index] for index in self._overlapping_classes()]

    def _chance_paths(self, folder: Path, source: ScanSource) -> list[Path]:
        classes = self.model.classes[1:] if self.model and self.probabilities else ()
        folders = (folder / "probabilities" / entry.key.removeprefix("#") for entry in classes)
        return [mask_format("as-input").path(each, source) for each in folders]

    def _overlay_path(self, folder: Path, source: ScanSource) -> Path:
        return folder / "overlays" / f"{source.name}.png"


def write_companions(
    file: Path, mask: Segmentation, numbers_objects: bool, always_whole: Collection[int] = ()
) -> list[Path]:
    """Beside a plain mask's `file`, all that it cannot hold. Returns the files written."""
    paths, written = companion_paths(file, mask.classes), []

    def write(target: Path, array: np.ndarray) -> None:
        lit = np.uint8(1 if mask.grid.is_volume else 255)
        written.append(write_array(target, array * lit if array.dtype == bool else array, mask.grid))

    if mask.objects is not None and not numbers_objects:
        write(paths.instances, mask.objects)
    whole, layer_classes = set(always_whole), [mask.classes_in(layer) for layer in mask.layers]
    if mask.has_overlaps:
        is_shared = sum((layer > 0).view(np.uint8) for layer in mask.layers) > 1
        whole.update(*(np.unique(labels[is_shared]).tolist() for labels in layer_classes))
    for index in sorted(whole - {0}):
        target, stem = paths.classes[index], scan_name(paths.classes[index])
        parts = (layer * (labels == index) for layer, labels in zip(mask.layers, layer_classes, strict=True))
        for count, part in enumerate(_packed(parts) if mask.has_objects else [mask.mask(index)], 1):
            write(
                target.with_name(target.name.replace(stem, f"{stem}.{count}", 1)) if count > 1 else target,
                part,
            )
    if mask.unlabelled is not None and mask.unlabelled.any():
        write(paths.unlabelled, mask.unlabelled)
    if mask.undrawn:
        write_text(paths.undrawn, json.dumps(mask.undrawn))
        written.append(paths.undrawn)
    return written


def _packed(layers: Iterable[np.ndarray]) -> list[np.ndarray]:
    """Layers of object numbers, each merged into the one before unless they overlap."""
    packed: list[np.ndarray] = []
    for layer in layers:
        if packed and not (packed[-1].astype(bool) & layer.astype(bool)).any():
            packed[-1] = np.maximum(packed[-1], layer)
        else:
            packed.append(layer)
    return packed
