"""The formats that masks are written in: the one table behind `--format` and the page's downloads."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nestseg.errors import InputError
from nestseg.files import replacing
from nestseg.formats.outline_files import format_named
from nestseg.formats.sources import ScanSource
from nestseg.formats.writing import check_referable, mask_ending, write_mask
from nestseg.labels import MaskClass, Segmentation
from nestseg.scans import Scan


@dataclass(frozen=True)
class MaskFormat:
    name: str
    title: str
    ending: str | None
    """None where the scan's own format decides."""
    is_outlines: bool = False
    """Its writer is in `outlines.formats`. `scans` writes the formats that hold pixels."""

    def path(self, folder: Path, source: ScanSource) -> Path:
        """Where the scan's mask belongs. A scan that cannot have one in this format is refused."""
        if self.name == "dicom-seg":
            check_referable(source.paths[0])
        if self.name == "rtstruct":
            format_named(self.name).check_placed(source.paths[0])
        return folder / f"{source.name}{self.ending or mask_ending(source)}"

    def cannot_hold(self, segmentation: Segmentation) -> dict[str, str]:
        """What `write` would lose of it, each with words for the user."""
        if self.name not in ("as-input", "tiff"):
            return {}
        is_plain, classes = self.name == "as-input", segmentation.classes[1:]
        lost = {
            "overlaps": segmentation.has_overlaps,
            "objects": is_plain and segmentation.has_objects and len(classes) > 1,
            "unlabelled": segmentation.unlabelled is not None and segmentation.unlabelled.any(),
            "undrawn": is_plain and segmentation.undrawn,
            "names": is_plain and any(each.name for each in classes),
            "codes": is_plain and any(each.code for each in classes),
        }
        return {part: part for part, is_lost in lost.items() if is_lost}

    def write(
        self,
        target: Path,
        labels: Segmentation | np.ndarray,
        like: Scan | None = None,
        classes: Sequence[MaskClass] = (),
        objects: np.ndarray | None = None,
    ) -> Path:
        """Write all of a segmentation that the format can hold, and return the path."""
        if isinstance(labels, Segmentation):
            objects = None if "objects" in self.cannot_hold(labels) else labels.objects
            labels, like, classes = labels.labels, labels.grid, labels.classes
        assert like is not None
        if not self.is_outlines:
            return write_mask(target, labels, like, classes, objects)
        if labels.shape != like.shape:
            raise ValueError(f"Labels of shape {labels.shape} do not lie on a grid of {like.shape}")
        with replacing(target) as partial:
            format_named(self.name).write(partial, labels, like, classes, objects)
        return target


MASK_FORMATS = {
    each.name: each
    for each in (
        MaskFormat("as-input", "Mask in the scan's own format", None),
        MaskFormat("dicom-seg", "DICOM SEG", ".dcm"),
        MaskFormat("rtstruct", "DICOM structure set", ".dcm", is_outlines=True),
        MaskFormat("slicer", "3D Slicer segmentation", ".seg.nrrd"),
        MaskFormat("tiff", "TIFF", ".tif"),
        MaskFormat("imagej", "ImageJ ROI set", ".zip", is_outlines=True),
        MaskFormat("geojson", "QuPath GeoJSON", ".geojson", is_outlines=True),
    )
}


def mask_format(name: str) -> MaskFormat:
    if name not in MASK_FORMATS:
        raise InputError("--format", f"{name!r} is not known", f"Choose one of {', '.join(MASK_FORMATS)}")
    return MASK_FORMATS[name]
