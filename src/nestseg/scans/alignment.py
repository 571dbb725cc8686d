"""Laying a mask, or another channel, on its image's grid."""

import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from nestseg.errors import InputError
from nestseg.scans.orientation import upright
from nestseg.scans.placing import coincide, corners, other_size, place, same_size, title
from nestseg.scans.planes import as_picture, as_volume
from nestseg.scans.regridding import is_on_another_grid, resampled, resampling_note
from nestseg.scans.scan import Scan
from nestseg.scans.values import check_size

log = logging.getLogger(__name__)

NiftiAxes = Literal["rows", "columns"]
"""What the first axis of a picture in a NIfTI counts."""
RASTERS = ("picture", "tiff")
CLEAR_EDGE, CLEARER = 0.5, 2
"""An outline settles which way round a mask lies if it follows an edge this well, and this much better."""
CHANCE = 4
"""In standard errors. A short outline can follow noise."""


def align(
    mask: Scan, image: Scan, *, is_image: bool = False, nifti_axes: NiftiAxes | None = None
) -> np.ndarray:
    """The mask's array on the image's grid. A mask of another size, or in another place, is refused.

    Another grid in the same patient is resampled: by nearest neighbours, or linearly if it `is_image`.
    `nifti_axes` counts where the image does not show which way round a square mask lies.
    """
    is_picture = not (mask.is_volume or mask.is_partial)
    if 3 in (mask.time_axis, image.time_axis) or (image.has_time and (mask.has_time or is_picture)):
        return image.joined(
            [align(*pair, is_image=is_image, nifti_axes=nifti_axes) for pair in _frames(mask, image)]
        )
    if not mask.is_volume and not image.is_volume:
        return _on_picture(mask, image, nifti_axes)
    if mask.is_volume and image.is_volume:
        if "arrays" in (mask.format, image.format):
            return _by_size(mask, image)
        try:
            return _in_space(mask, image)
        except InputError:
            if not is_on_another_grid(mask, image):
                raise
        array = resampled(mask, image, is_image)
        log.warning("%s", resampling_note(mask, image))
        return array
    if image.is_volume and (mask.is_partial or 1 in image.shape):
        return _in_space(as_volume(mask), image)
    if mask.is_volume and 1 in mask.shape:
        return _on_picture(as_picture(mask), image, nifti_axes)
    raise other_size(mask, image)


def _frames(mask: Scan, image: Scan) -> list[tuple[Scan, Scan]]:
    """Each time point of both. A mask need not say that its last axis is time, if its image does."""
    frames = list(mask.frames())
    if not mask.has_time and mask.channels > 1 and (mask.is_volume or mask.plane):
        frames = [replace(mask, array=array) for array in np.moveaxis(mask.array, -1, 0)]
    if len(frames) != (count := image.shape[-1] if image.has_time else 1):
        raise InputError(
            mask.source or "the mask",
            f"has {len(frames)} time point(s), but {title(image)} has {count}",
            "Save both with the same time points"
            if image.has_time
            else "If these are classes, save them as one label map",
        )
    return list(zip(frames, image.frames(), strict=True))


def _in_space(mask: Scan, image: Scan) -> np.ndarray:
    """A program that takes the image to lie elsewhere saves its masks there, voxel for voxel."""
    others = [replace(image, affine=affine) for affine in image.other_affines]
    if any(coincide(mask, other) for other in others):
        return mask.array
    try:
        return place(mask, image)
    except InputError:
        for other in others:
            with suppress(InputError):
                return place(mask, other)
        raise


def _by_size(mask: Scan, image: Scan) -> np.ndarray:
    """A bare array follows the library that read its image: the slices are its first axis, or its last."""
    fitting = [array for array in (mask.array, mask.array.swapaxes(0, 2)) if array.shape[:3] == image.shape]
    if not fitting:
        raise other_size(mask, image)
    if not (mask.is_stack and image.is_stack) and not np.array_equal(fitting[0], fitting[-1]):
        raise InputError(
            mask.source or "the mask",
            f"fits {title(image)} both with the slices as its first axis and as its last",
            "Save the array as NIfTI or NRRD, with the image's header",
        )
    return fitting[0]


def _on_picture(mask: Scan, image: Scan, nifti_axes: NiftiAxes | None) -> np.ndarray:
    array = mask.array
    if mask.plane and (image.plane or mask.is_partial):
        slab = as_volume(image if image.plane else replace(image, pixel_spacing=mask.pixel_spacing))
        try:
            axes = image.plane.axes if image.plane else (1, 0, 2)
            return np.moveaxis(_in_space(as_volume(mask), slab), axes, (0, 1, 2))[:, :, 0]
        except InputError:
            # Files with two axes seldom keep a place.
            if image.plane and not (mask.plane.is_flat or image.plane.is_flat):
                raise
        if image.plane and mask.format == image.format and mask.plane.axes != image.plane.axes:
            array = array.swapaxes(0, 1)
    elif _may_be_mirrored(mask, image) or _may_be_mirrored(image, mask):
        raise InputError(
            mask.source or "the mask",
            f"may lie on {title(image)} as the pixels are stored or as viewers show them, which is mirrored",
            "Save both in one format, or give `evaluate` the scans with --images",
        )
    elif has_open_axes(mask, image) and not np.array_equal(array, array.swapaxes(0, 1)):
        if not (nifti_axes := shown_axes(mask, image) or nifti_axes):
            raise InputError(
                mask.source or "the mask",
                f"is square, and may lie on {title(image)} with the NIfTI's first axis as its rows, as in "
                "NumPy, or as its columns, as in ITK",
                "Pass --nifti-axes rows or --nifti-axes columns, and check with `nestseg inspect --out`",
            )
        array = array.swapaxes(0, 1) if nifti_axes == "rows" else array
    if array.shape[:2] != image.shape:  # then the size leaves one reading
        if image.exif_orientation > 4 and mask.exif_orientation == 1:
            array = upright(array, image.exif_orientation)
        elif "nifti" in (mask.format, image.format) and array.shape[:2] == image.shape[::-1]:
            array = array.swapaxes(0, 1)
    return same_size(array, mask, image)


def has_open_axes(mask: Scan, image: Scan) -> bool:
    """Whether one is a square NIfTI that may have its rows or its columns first, and the other is none."""
    nifti, other = (mask, image) if mask.plane else (image, mask)
    is_open = nifti.plane and nifti.plane.may_be_transposed and other.format in (*RASTERS, "arrays")
    return bool(is_open) and not (mask.is_volume or image.is_volume) and len({*mask.shape, *image.shape}) == 1


def shown_axes(mask: Scan, image: Scan) -> NiftiAxes | None:
    """The way round in which such a mask clearly follows the image's edges, if there is one."""
    labels, values = (scan.array.reshape(*scan.shape, -1).mean(2, np.float32) for scan in (mask, image))
    inside = labels > (labels.min() + labels.max()) / 2 if mask.lossy else labels > labels.min()
    kept, swapped = _edge_fit(inside, values), _edge_fit(inside.T, values)
    is_clear = max(kept, swapped) >= max(CLEAR_EDGE, CLEARER * min(kept, swapped))
    return None if not is_clear else "rows" if swapped > kept else "columns"


def _edge_fit(inside: np.ndarray, values: np.ndarray) -> float:
    """1 if the image steps the same way all round the outline, and about 0 if the two are unrelated."""
    from scipy.ndimage import gaussian_filter

    smooth, ones = gaussian_filter(np.nan_to_num(values), 1), inside.astype(np.int8)
    crossings = [(np.diff(ones, axis=axis), np.diff(smooth, axis=axis)) for axis in (0, 1)]
    steps = np.concatenate([(way * step)[way != 0] for way, step in crossings])
    fit = float(abs(steps.mean()) / np.sqrt(np.square(steps).mean())) if steps.any() else 0.0
    return fit if fit * np.sqrt(len(steps)) > CHANCE else 0.0


def _may_be_mirrored(picture: Scan, other: Scan) -> bool:
    """Converters from DICOM turn a NIfTI's rows round, so a PNG of the same slice may follow either."""
    if other.plane or other.format not in RASTERS:
        return False
    plane = picture.plane
    if picture.format != "nifti" or not plane or plane.is_flat or plane.axes[0] < plane.axes[1]:
        return False
    # DICOM's rows and columns run to the patient's left, back or feet.
    steps = plane.affine[:3, plane.axes[:2]]
    return bool(plane.affine[:3, 3].any() and (steps[np.abs(steps).argmax(axis=0), (0, 1)] > 0).any())


def shared_grid(reference: Scan, prediction: Scan) -> Scan:
    """A grid on which two masks of one image can be aligned, though either may cover only a part of it."""
    if not prediction.is_partial:
        others = (replace(as_volume(prediction), affine=affine) for affine in prediction.other_affines)
        is_moved = any(coincide(as_volume(reference), other) for other in others)
        return prediction if reference.is_partial or is_moved else reference
    if not reference.is_partial:
        return reference
    small, large = sorted((reference, prediction), key=lambda mask: (mask.array.any(), mask.array.size))
    if large.slice_positions is not None and not (large.slice_positions % 1).any():
        large = replace(large, slice_positions=None)  # its other slices are empty, not missing
    with suppress(InputError):
        align(small, large)
        return large
    small, large = as_volume(small), as_volume(large)
    assert small.affine is not None and large.affine is not None
    reached = np.hstack(
        [np.linalg.solve(large.affine, small.affine @ corners(small.shape)), corners(large.shape)]
    )
    low, high = np.rint(reached.min(axis=1)), np.rint(reached.max(axis=1))
    affine = np.column_stack([large.affine[:, :3], large.affine @ low])
    shape = (high - low + 1)[:3].astype(int).tolist()
    check_size(prediction.source or Path("the prediction"), shape)
    union = replace(large, array=np.zeros(shape, np.uint8), affine=affine, slice_positions=None)
    return as_picture(union) if 1 in shape else union
