"""What is written for one predicted case. Only masks lie at the top as images, for `evaluate` to read."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from nestseg.files import replacing
from nestseg.formats import ScanSource, mask_format, write_array
from nestseg.inference.predictor import Prediction
from nestseg.labels import Segmentation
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


class CaseFiles(NamedTuple):
    paths: list[Path]
    """The mask is the last."""
    rows: tuple[list[Row], ...]
    """For each of `TABLES`."""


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

    @property
    def numbers_objects(self) -> bool:
        """DICOM holds only classes. A plain mask has one value a pixel, which several classes need."""
        if self.format == "as-input":
            return self.model.separates_objects and len(self.model.classes) == 2
        return self.model.separates_objects and mask_format(self.format).ending != ".dcm"

    def targets(self, folder: Path, source: ScanSource) -> list[Path]:
        """A scan that cannot have a mask in this format is refused."""
        overlay = [self._overlay_path(folder, source)] if self.overlays else []
        return [mask_format(self.format).path(folder, source), *self._chance_paths(folder, source), *overlay]

    def write(self, folder: Path, source: ScanSource, scan: Scan, prediction: Prediction) -> CaseFiles:
        paths = []
        if (chances := prediction.probabilities) is not None:
            for index, target in enumerate(self._chance_paths(folder, source)):
                paths.append(write_array(target, chances[..., index], scan))
        if self.overlays:
            paths.append(self._write_overlay(self._overlay_path(folder, source), scan, prediction))
        chosen, objects = mask_format(self.format), prediction.objects if self.numbers_objects else None
        target = chosen.path(folder, source)
        paths.append(chosen.write(target, prediction.labels, scan, self.model.classes, objects))
        return CaseFiles(paths, self.rows(source.name, scan, prediction))

    def rows(self, name: str, scan: Scan, prediction: Prediction) -> tuple[list[Row], ...]:
        mask = Segmentation.from_labels(scan, self.model.classes, prediction.labels, prediction.objects)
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
