"""The choices of `--format`, and bare masks in the format nearest to their scans' own."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from nestseg.errors import InputError
from nestseg.files import replacing
from nestseg.formats.format import LOSSES, Loss, MaskFormat
from nestseg.formats.names import ending, format_of
from nestseg.formats.registry import EVERY_FORMAT, SCAN_ENDINGS, SCAN_FORMATS
from nestseg.formats.sources import ScanSource
from nestseg.labels import MaskClass, Segmentation, class_colours
from nestseg.labels.label_maps import in_values, on_grid
from nestseg.scans.damage import refusing_damage
from nestseg.scans.scan import Scan


class BareMask(MaskFormat):
    """One value for each pixel: its class's or, where all objects are of one class, its object's number."""

    def path(self, folder: Path, source: ScanSource) -> Path:
        return folder / f"{source.name}{mask_ending(source)}"

    def write(self, target: Path, segmentation: Segmentation) -> Path:
        return _write_bare(target, segmentation)

    def _lacks(self, segmentation: Segmentation, target: Path | None) -> Sequence[Loss]:
        classes, is_png = (
            segmentation.classes,
            ending(target) == ".png" if target else len(segmentation.shape) == 2,
        )
        is_numbered = segmentation.has_objects and len(classes) == 2
        holds = {
            "objects": is_numbered,
            "values": not is_numbered and (is_png or all(isinstance(entry.value, int) for entry in classes)),
            "colours": not is_numbered and is_png and _has_palette(classes),
        }
        return [loss for loss in LOSSES if not holds.get(loss)]


def _write_bare(target: Path, segmentation: Segmentation) -> Path:
    """The ending chooses the format. Values that a PNG cannot hold go to a TIFF."""
    grid, classes = segmentation.grid, segmentation.classes
    if segmentation.objects is not None and len(classes) == 2:
        return write_array(target, segmentation.objects, grid)
    if ending(target) != ".png":
        return _write(target, in_values(segmentation, segmentation.labels))
    mask = on_grid(segmentation.values, grid)
    if _has_palette(classes):
        colours = dict(zip((entry.value for entry in classes), class_colours(classes), strict=True))
        mask = replace(mask, palette=tuple(colours.get(value, (0, 0, 0)) for value in range(256)))
    return _write(target, mask)


def _has_palette(classes: Sequence[MaskClass]) -> bool:
    return any(entry.colour for entry in classes) and all(entry.value in range(256) for entry in classes)


def mask_ending(source: ScanSource) -> str:
    """The ending of a scan's mask in the format nearest to its own."""
    path, image = source.paths[0], [] if source.image is None else [source.image]
    with suppress(InputError), refusing_damage(path):  # a damaged file is reported when it is read
        return SCAN_FORMATS[format_of(path) or "picture"].codec().mask_ending(path, *image)
    return ".png"


def write_array(target: Path, array: np.ndarray, like: Scan) -> Path:
    """Write whole numbers as they are, such as probabilities out of 255, and return the path."""
    return _write(target, on_grid(array, like))


def _write(target: Path, mask: Scan) -> Path:
    if ending(target) == ".png" and mask.is_volume:
        raise InputError(target, "PNG holds only a picture", "Use .nii.gz")
    if ending(target) == ".png" and mask.array.dtype.kind != "u":
        target = target.with_suffix(".tif")
    kind = ending(target).removeprefix(".ome")  # a scan may itself be called NAME.ome
    if kind not in WRITTEN_ENDINGS or not (write := SCAN_ENDINGS[kind].codec().write):
        raise InputError(target, "masks are not written in this format", f"Use {', '.join(WRITTEN_ENDINGS)}")
    with replacing(target) as partial:
        write(partial, mask)
    return target


WRITTEN_ENDINGS = (".png", ".tif", ".nii", ".nii.gz", ".nrrd", ".mha", ".npy")
MASK_FORMATS = {
    each.name: each
    for each in (BareMask("as-input", "Mask in the scan's own format", "", _write_bare), *EVERY_FORMAT)
    if isinstance(each, MaskFormat)
}


def mask_format(name: str) -> MaskFormat:
    if name not in MASK_FORMATS:
        raise InputError("--format", f"{name!r} is not known", f"Choose one of {', '.join(MASK_FORMATS)}")
    return MASK_FORMATS[name]
