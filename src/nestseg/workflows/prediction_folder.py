"""What `predict` writes. Only masks lie at the top as images, so the folder can be given to `evaluate`."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from nestseg.errors import InputError
from nestseg.files import read_own_csv, refuse_to_overwrite, replacing, write_csv
from nestseg.inference.frames import frames, goes_frame_by_frame
from nestseg.inference.predictor import Prediction
from nestseg.metrics.measurements import ObjectMeasurement, measure_objects
from nestseg.model.description import ModelDescription
from nestseg.report.overlays import overlay
from nestseg.scans import Scan, ScanSource, mask_path, write_array, write_mask

logger = logging.getLogger(__name__)

OBJECTS = "objects.csv", ("case", "class", *ObjectMeasurement._fields[1:])
DOUBT = "doubt.csv", ("case", "doubt", "unlike_training_data")
NAMED_CASES = 5


class CaseRows(NamedTuple):
    objects: Sequence[tuple[object, ...]]
    doubt: tuple[str, float, str]


@dataclass
class PredictionFolder:
    path: Path
    model: ModelDescription
    dicom_seg: bool
    probabilities: bool
    overlays: bool
    rows: dict[str, CaseRows] = field(default_factory=dict)
    """For each case that has been written."""

    def check(self, sources: Sequence[ScanSource], overwrite: bool) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(self.path, "is a file", "Give --out a folder")
        targets = [target for source in sources for target in self._targets(source)]
        folders = {target.parent.resolve() for target in targets}
        for path in (path for source in sources for path in source.paths):
            homes = {path.resolve()} if path.is_dir() else {path.parent.resolve(), path.resolve().parent}
            if homes & folders:
                raise InputError(self.path, f"holds the input {path.name}", "Choose another --out")
        if not overwrite:
            refuse_to_overwrite(targets)
        for name, header in (OBJECTS, DOUBT):
            read_own_csv(self.path / name, header)

    def write_case(self, source: ScanSource, scan: Scan, prediction: Prediction) -> Path:
        mask = mask_path(self.path, source, self.dicom_seg)
        if prediction.objects is None or self.dicom_seg:
            write_mask(mask, prediction.labels, scan, self.model.classes)
        else:
            write_array(mask, prediction.objects, scan)
        if prediction.probabilities is not None:
            for index, target in enumerate(self._probability_paths(source)):
                write_array(target, prediction.probabilities[..., index], scan)
        if self.overlays:
            with replacing(self._overlay_path(source)) as partial:
                overlay(scan, prediction.labels).save(partial)
        objects = [
            (source.name, *(round(v, 3) if isinstance(v, float) else v for v in row))
            for row in self._measured(scan, prediction)
        ]
        doubt = source.name, round(prediction.doubt, 4), "yes" if prediction.unfamiliar else "no"
        self.rows[source.name] = CaseRows(objects, doubt)
        return mask

    def write_tables(self) -> None:
        """Rows that an earlier call wrote for other cases are kept."""
        cases = [self.rows[name] for name in sorted(self.rows)]
        new_objects, new_doubts = [row for case in cases for row in case.objects], [c.doubt for c in cases]
        objects, doubts = (
            [row for row in read_own_csv(self.path / name, header) if row[0] not in self.rows]
            for name, header in (OBJECTS, DOUBT)
        )
        write_csv(self.path / OBJECTS[0], OBJECTS[1], [*objects, *new_objects])
        write_csv(self.path / DOUBT[0], DOUBT[1], sorted([*doubts, *new_doubts], key=lambda row: -row[1]))
        if unlike := [name for name, _, flag in new_doubts if flag == "yes"]:
            logger.warning(
                "%d input(s) look unlike the training data, so check their masks: %s%s",
                len(unlike),
                ", ".join(unlike[:NAMED_CASES]),
                f" and more in {DOUBT[0]}" if len(unlike) > NAMED_CASES else "",
            )

    def _measured(self, scan: Scan, prediction: Prediction) -> list[ObjectMeasurement]:
        labels, objects, classes = prediction.labels, prediction.objects, self.model.classes
        if not goes_frame_by_frame(scan, self.model):
            return measure_objects(scan, labels, classes, objects)
        return [
            row._replace(z=k)
            for k, frame in enumerate(frames(scan))
            for row in measure_objects(
                frame, labels[:, :, k].T, classes, None if objects is None else objects[:, :, k].T
            )
        ]

    def _targets(self, source: ScanSource) -> list[Path]:
        targets = [mask_path(self.path, source, self.dicom_seg)]
        targets += self._probability_paths(source) if self.probabilities else []
        return targets + ([self._overlay_path(source)] if self.overlays else [])

    def _probability_paths(self, source: ScanSource) -> list[Path]:
        keys = [mask_class.key.removeprefix("#") for mask_class in self.model.classes[1:]]
        return [mask_path(self.path / "probabilities" / key, source) for key in keys]

    def _overlay_path(self, source: ScanSource) -> Path:
        return self.path / "overlays" / f"{source.name}.png"
