"""NRRD and MetaImage, the formats of ITK and 3D Slicer. SimpleITK would add 260 MB to the base install."""

from pathlib import Path
from types import ModuleType

import numpy as np

from nestseg.scans.formats.itk import metaimage, nrrd
from nestseg.scans.formats.itk.grid import Grid
from nestseg.scans.names import format_of
from nestseg.scans.scan import LPS_TO_RAS, Scan
from nestseg.scans.values import gather, true_values


def read(path: Path, as_mask: bool) -> Scan:
    array, grid, names = _format(path).read(path)
    array = array if array.shape[-1] > 1 else array[..., 0]
    if len(grid.steps) == 2:
        across, down = np.linalg.norm(grid.steps, axis=1).tolist()
        return Scan(true_values(array.swapaxes(0, 1).copy()), pixel_spacing=(down, across), label_names=names)
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = grid.steps[:3, :3].T, grid.origin[:3]
    slices = gather(map(true_values, array.swapaxes(0, 2)), array.shape[2])
    return Scan(slices.swapaxes(0, 2), LPS_TO_RAS @ affine, label_names=names)


def data_file(path: Path) -> str | None:
    """The file that a header names for its voxels, unless they follow it."""
    return _format(path).data_file(path)


def write(target: Path, array: np.ndarray, like: Scan) -> None:
    if like.affine is not None:
        affine = LPS_TO_RAS @ like.affine
        grid = Grid(affine[:3, :3].T, affine[:3, 3])
    elif like.source and like.source.is_file() and format_of(like.source) == "itk":
        grid = _format(like.source).read(like.source)[1]
    else:
        grid = Grid(np.diag((like.spacing or (1.0, 1.0))[::-1]), np.zeros(2))
    array = array.reshape(*like.shape, -1)
    _format(target).write(target, array if like.is_volume else array.swapaxes(0, 1), grid)


def _format(path: Path) -> ModuleType:
    """Each reads and writes arrays as (x, y, [z,] channels)."""
    return nrrd if path.suffix.lower() in (".nrrd", ".nhdr") else metaimage
