"""NRRD and MetaImage, the formats of ITK and 3D Slicer. SimpleITK would add 260 MB to the base install."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import numpy as np

from nestseg.errors import InputError
from nestseg.formats.format import Codec, MaskFormat, ScanFormat
from nestseg.formats.itk import metaimage, nrrd, slicer
from nestseg.formats.itk.grid import Grid
from nestseg.labels import Segmentation
from nestseg.labels.label_maps import as_one_hot
from nestseg.scans.damage import refusing_damage
from nestseg.scans.planes import as_picture, as_saved
from nestseg.scans.scan import LPS_TO_RAS, Scan, placed
from nestseg.scans.units import millimetres
from nestseg.scans.values import gather, true_values


def read(path: Path, as_mask: bool) -> Scan:
    array, grid, fields = _format(path).read(path, as_mask)
    axes, space = grid.steps.shape
    has_time = array.ndim > axes + 1
    array = array if axes == 3 else array[:, :, None]
    array = array if array.shape[-1] > 1 else array[..., 0]
    slices = gather(map(true_values, array.swapaxes(0, 2)), array.shape[2])
    affine, scales = np.diag([0.0, 0, 0, 1]), _scales(grid)
    affine[:space, :axes], affine[:space, 3] = (grid.steps * scales).T, grid.origin * scales
    scan = placed(
        slices.swapaxes(0, 2), LPS_TO_RAS @ affine, _known_sizes(grid, 1 in array.shape[:3]), has_time
    )
    if path.name.lower().endswith(slicer.ENDING) or "Segment0" in fields:
        scan = replace(scan, is_partial=True)
    elif as_mask and "list" in fields.get("kinds", ()):
        scan = as_one_hot(scan)
    return as_picture(scan, is_flat=True) if axes == 2 else scan


def _scales(grid: Grid) -> np.ndarray:
    """Millimetres in the unit of each coordinate."""
    return np.array([millimetres(unit) or 1.0 for unit in grid.units] or [1.0])


def _known_sizes(grid: Grid, is_picture: bool) -> int:
    # ITK gives a picture without a calibration steps of 1.
    if is_picture and not grid.units and (np.linalg.norm(grid.steps, axis=1) == 1).all():
        return 0
    lengths = [bool(millimetres(unit)) or not unit for unit in grid.units]
    known = min(grid.known_sizes, lengths.index(False) if False in lengths else 3)
    return known if known >= 2 else 0


def data_file(path: Path) -> str | None:
    """The file that a header names for its voxels, unless they follow it."""
    return _format(path).data_file(path)


def write(target: Path, mask: Scan) -> None:
    is_flat = not mask.is_volume and (not mask.plane or mask.plane.is_flat)
    if (saved := as_saved(mask)).time_axis == 3:
        raise InputError(target, "nestseg writes no volume in time in this format", "Use --format tiff")
    array = saved.array.reshape(*saved.shape, -1)
    _format(target).write(target, array[:, :, 0] if is_flat else array, _grid(saved, is_flat))


def write_segmentation(target: Path, segmentation: Segmentation) -> None:
    layers, notes = slicer.contents(segmentation)
    if layers[0].time_axis == 3:
        raise InputError(target, "3D Slicer's format holds no slice in time", "Use --format tiff")
    array = np.stack([layer.array for layer in layers], -1) if layers[1:] else layers[0].array[..., None]
    nrrd.write(target, array, _grid(layers[0], is_flat=False), notes, kind="list")


def _grid(volume: Scan, is_flat: bool) -> Grid:
    """In the units of the image's own file, as ITK ignores units when it lays one on the other."""
    affine = LPS_TO_RAS @ volume.affine
    axes = 2 if is_flat else 3
    space = 3 if affine[2, [*range(axes), 3]].any() else 2
    grid = Grid(affine[:space, :axes].T, affine[:space, 3], volume.known_sizes)
    if volume.source and volume.source.is_file() and volume.format == "itk":
        units = _format(volume.source).read_grid(volume.source).units
        grid = grid._replace(units=(*units, *units[-1:])[:space])
    return grid._replace(steps=grid.steps / _scales(grid), origin=grid.origin / _scales(grid))


def _format(path: Path) -> ModuleType:
    """Each reads and writes arrays as (x, y, [z,] [time,] channels)."""
    return nrrd if path.suffix.lower() in (".nrrd", ".nhdr") else metaimage


def _mask_ending(path: Path) -> str:
    """A detached header gets its format's one-file form, which can be renamed into place."""
    if _format(path) is metaimage:
        return ".mha"
    with suppress(InputError), refusing_damage(path):  # a damaged file is reported when it is read
        return ".nii.gz" if nrrd.has_time(path) else ".nrrd"
    return ".nrrd"


ENDINGS = (".nrrd", ".nhdr", ".mha", ".mhd")
FORMATS = (
    ScanFormat("itk", "NRRD, MetaImage", ENDINGS, lambda: Codec(read, _mask_ending, write, slicer.segments)),
    MaskFormat("slicer", "3D Slicer segmentation", slicer.ENDING, write_segmentation),
)
