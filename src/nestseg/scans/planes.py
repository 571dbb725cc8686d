"""Pictures that files hold as volumes of one slice."""

from dataclasses import replace

import numpy as np

from nestseg.scans.scan import Plane, Scan, from_frames, stack_affine


def as_picture(volume: Scan, *, rows_first: bool = False, is_flat: bool = False) -> Scan:
    """The picture in a volume that has an axis of length 1. The first other axis counts its columns."""
    assert volume.affine is not None
    if volume.has_time:
        pictures = [as_picture(frame, rows_first=rows_first) for frame in volume.frames()]
        first_picture = pictures[0]
        film = from_frames(np.stack([each.array for each in pictures]), first_picture.pixel_spacing, None)
        return replace(
            first_picture,
            array=film.array,
            affine=film.affine,
            is_stack=True,
            has_nominal_spacing=True,
            time_axis=2,
            frame_interval=volume.frame_interval,
        )
    thin = max(axis for axis, length in enumerate(volume.shape) if length == 1)
    first, second = (axis for axis in range(3) if axis != thin)
    axes = (first, second, thin) if rows_first else (second, first, thin)
    affine = volume.affine.copy()
    down, across = np.linalg.norm(affine[:3, axes[:2]], axis=0).tolist()
    if down and across and not affine[:3, thin].any():  # a picture need have no thickness
        affine[:3, thin] = np.cross(affine[:3, first], affine[:3, second]) / down
    return replace(
        volume.mapped(lambda array: np.ascontiguousarray(np.moveaxis(array, axes, (0, 1, 2))[:, :, 0])),
        affine=None,
        pixel_spacing=(down, across) if volume.known_sizes >= 2 else None,
        plane=Plane(affine, axes, is_flat),
        is_stack=False,
        has_nominal_spacing=False,
    )


def as_saved(mask: Scan) -> Scan:
    """A mask as a volume on the grid of its image's file, so that viewers lay one on the other."""
    if mask.time_axis == 2 and mask.plane:  # a slice in time has four axes in its file
        slices = [as_volume(frame) for frame in mask.frames()]
        array = np.stack([each.array for each in slices], 3)
        return replace(slices[0], array=array, time_axis=3, frame_interval=mask.frame_interval)
    return as_volume(replace(mask.as_stated, array=mask.array) if mask.as_stated else mask)


def as_volume(scan: Scan) -> Scan:
    """A picture as one slice, in its file's axes and place, or as a stack if it has no place."""
    if scan.is_volume:
        return scan
    spacing = scan.pixel_spacing
    plane = scan.plane or Plane(stack_affine(spacing, min(spacing or [1.0])), (1, 0, 2))
    return replace(
        scan.mapped(lambda array: np.moveaxis(array[:, :, None], (0, 1, 2), plane.axes)),
        affine=plane.affine,
        plane=None,
        is_stack=scan.plane is None,
        has_nominal_spacing=spacing is None,
    )
