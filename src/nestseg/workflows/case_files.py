"""What is written for one predicted case. Only masks lie at the top as images, for `evaluate` to read."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from nestseg.files import replacing
from nestseg.formats import ScanSource, mask_format, write_array
from nestseg.inference.predictor import Prediction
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
    lost: dict[str, str]


@dataclass(frozen=True)
class CaseWriter:
    model: ModelDescription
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
        overlay = [self._overlay_path(folder, source)] if self.overlays else []
        return [mask_format(self.format).path(folder, source), *self._chance_paths(folder, source), *overlay]

    def write(self, folder: Path, source: ScanSource, scan: Scan, prediction: Prediction) -> WrittenCase:
        paths = []
        if (chances := prediction.probabilities) is not None:
            for index, target in enumerate(self._chance_paths(folder, source)):
                paths.append(write_array(target, chances[..., index], scan))
        if self.overlays:
            paths.append(self._write_overlay(self._overlay_path(folder, source), scan, prediction))
        chosen, mask = mask_format(self.format), self._mask(scan, prediction)
        lost = chosen.cannot_hold(mask)
        paths.append(chosen.write(chosen.path(folder, source), mask))
        rows, numbers_objects = (
            self.rows(source.name, scan, prediction),
            mask.has_objects and "objects" not in lost,
        )
        return WrittenCase(paths, rows, mask.classes, numbers_objects, lost)

    def _mask(self, scan: Scan, prediction: Prediction) -> Segmentation:  # TRANSITION
        if hasattr(prediction, "segmentation"):
            return replace(prediction.segmentation, grid=scan)
        return Segmentation.from_labels(scan, self.model.classes, prediction.labels, prediction.objects)

    def rows(self, name: str, scan: Scan, prediction: Prediction) -> tuple[list[Row], ...]:
        mask = self._mask(scan, prediction)
        objects, cases = measured_rows(name, scan, mask, prediction.is_by_frame)
        flag = {UNLIKE: "yes" if prediction.differences else "no"}
        doubt = {"doubt": round(prediction.doubt, 4), "differences": "; ".join(prediction.differences)}
        return objects, [row | flag for row in cases], [{"case": name} | doubt | flag]

    def _write_overlay(self, target: Path, scan: Scan, prediction: Prediction) -> Path:
        from nestseg.report.overlays import overlay

        recipe = self.model.preprocessing
        shown = choose_channels(scan, self.channels) if self.channels else with_model_channels(scan, recipe)
        with replacing(target) as partial:
            overlay(shown, prediction.labels).save(partial)
        return target

    def _chance_paths(self, folder: Path, source: ScanSource) -> list[Path]:
        keys = [entry.key.removeprefix("#") for entry in self.model.classes[1:] if self.probabilities]
        return [mask_format("as-input").path(folder / "probabilities" / key, source) for key in keys]

    def _overlay_path(self, folder: Path, source: ScanSource) -> Path:
        return folder / "overlays" / f"{source.name}.png"
