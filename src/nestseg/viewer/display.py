"""How a scan's grid lies on the screen."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nestseg.errors import InputError
from nestseg.measuring.objects import MICROSCOPIC_PIXEL, ObjectMeasurement
from nestseg.metrics.geometry import steps_of
from nestseg.model.intensities import in_hounsfield_units
from nestseg.model.resampling import resample_labels, resize_plane
from nestseg.painting.predictions import slice_box
from nestseg.project_folder import Box
from nestseg.scans import Scan, to_canonical
from nestseg.scans.units import MILLIMETRES

LONGEST_SIDE = 2048
SAMPLED_SIDE = 96
# For each axis of an upright volume: its slices' name, and the patient's sides at top, right, bottom, left.
ANATOMICAL_PLANES = (("Axial", "ALPR"), ("Coronal", "SLIR"), ("Sagittal", "SPIA"))
CT_WINDOWS = {
    "Soft tissue": (-160, 240),
    "Liver": (-20, 160),
    "Lung": (-1350, 150),
    "Bone": (-500, 1300),
    "Brain": (0, 80),
}


class Display:
    """Upright, a volume's axes run head to foot, front to back and right to left, so that a slice across
    any of them is as radiologists view it. Pictures and stacks stay as they are."""

    def __init__(self, scan: Scan) -> None:
        if len(scan.shape) > 3:
            remedy = "`nestseg predict` takes it. To look at it here, save one time point"
            raise InputError(scan.source or "The scan", f"is a series of {scan.shape[3]} volumes", remedy)
        self.scan = scan
        self.is_anatomical = scan.is_volume and not scan.is_stack
        self.is_colour = scan.channels == 3 and not self.is_anatomical
        self.image = self.upright(scan.array.reshape(*scan.shape, -1))
        self.shape = self.image.shape[:3]
        self.axes = range(3 if self.is_anatomical else 1)

    def upright(self, array: np.ndarray) -> np.ndarray:
        """A view of an array on the scan's grid."""
        if self.is_anatomical:
            array = to_canonical(replace(self.scan, array=array)).array[::-1, ::-1, ::-1]
        return array.swapaxes(0, 2) if self.scan.is_volume else array[None]

    def image_slice(self, axis: int, index: int, channel: int) -> np.ndarray:
        """True values as (colours, rows, columns), with one colour or three."""
        plane = np.moveaxis(self.image, axis, 0)[index]
        channels = range(3) if self.is_colour else [channel]
        return np.stack([resize_plane(plane[..., each], self._shown_shape(axis)) for each in channels])

    def slice_of(self, array: np.ndarray, axis: int, index: int) -> np.ndarray:
        """The same slice of labels or a map on the scan's grid."""
        return resample_labels(np.moveaxis(self.upright(array), axis, 0)[index], self._shown_shape(axis))

    def box(self, axis: int, index: int) -> Box:
        """A slice's part of the scan's grid. `upright` and `slice_of` take arrays of that part too."""
        if not self.scan.is_volume:
            return ()
        own, indices = self.own_axis(axis)
        return slice_box(self.scan.shape, own, indices[index])

    def slice_at(self, box: Box) -> dict[str, int] | None:
        """The inverse of `box`, or None for a box that is no slice in any of the page's planes."""
        for axis in self.axes if box and self.scan.is_volume else ():
            own, indices = self.own_axis(axis)
            if box[own].stop == box[own].start + 1:
                return {"plane": axis, "slice": indices.index(box[own].start)}
        return None

    def first_slice(self, box: Box, plane: int | None) -> dict[str, int]:
        """The slice in `box`, unless the user works in another `plane`. Then, or without one, the middle."""
        found, plane = self.slice_at(box), plane if plane in self.axes else None
        if found and plane in (None, found["plane"]):
            return found
        plane = self._first_plane() if plane is None else plane
        return {"plane": plane, "slice": self.shape[plane] // 2}

    def slice_to_see(self, box: Box, plane: int, index: int) -> dict[str, int] | None:
        """Where to go to see a change within `box`, or None if this slice shows it."""
        if not self.scan.is_volume:
            return None
        own, indices = self.own_axis(plane)
        inside = indices[box[own]]  # a flip is its own inverse
        if len(inside) == 1 or not (flat := self.slice_at(box)):
            return None if index in inside else {"plane": plane, "slice": inside[len(inside) // 2]}
        return flat

    def point_at(self, plane: int, index: int, shares: np.ndarray) -> tuple[int, ...]:
        """The scan's voxel that is nearest to a point of a slice, given as shares of its height and width."""
        sides = np.delete(self.shape, plane)
        place = np.insert(np.floor(shares * sides).clip(0, sides - 1).astype(int), plane, index)
        grids = np.indices(self.scan.shape, sparse=True)
        return tuple(int(np.broadcast_to(self.upright(grid), self.shape)[tuple(place)]) for grid in grids)

    def place_at(self, point: Sequence[int]) -> list[int]:
        """A voxel of the scan, as upright indices."""
        if not self.scan.is_volume:
            return [0, *point]
        return [indices.index(point[own]) for own, indices in map(self.own_axis, range(3))]

    def own_axis(self, axis: int) -> tuple[int, list[int]]:
        """The scan's axis that an upright one runs along, and its indices in upright order."""
        marked = self.upright(np.empty((1, 2, 3))).shape[axis] - 1
        indices = np.indices(self.scan.shape, sparse=True)[marked]
        return marked, self.upright(indices).ravel().tolist()

    def profiles(self, labels: np.ndarray) -> list[list[int]]:
        """For each plane, how many voxels of each slice are labelled."""
        inside = self.upright(labels) > 0
        return [inside.sum(tuple({0, 1, 2} - {axis})).tolist() for axis in self.axes]

    def place_of(self, found: ObjectMeasurement) -> list[float]:
        """An object's centroid as upright indices."""
        per_millimetre = 1 / MILLIMETRES.get(found.unit, 1)
        x, y = found.x / per_millimetre, found.y / per_millimetre
        z = (found.z or 0) / per_millimetre
        if self.is_anatomical:
            indices = np.linalg.solve(np.asarray(to_canonical(self.scan).affine), np.array([x, y, z, 1]))
            return (np.array(self.shape) - 1 - indices[2::-1]).tolist()
        depth, down, across = (1, 1, 1) if found.unit == "px" else self._spacing()
        return [z / depth if found.frame is None else found.frame, y / down, x / across]

    def describe(self) -> dict[str, Any]:
        """All that the page is told of a scan. Of its header, only the geometry is among it."""
        spacing, stated = self._spacing(), self._stated_spacing()
        unit = "px" if not stated else "um" if min(stated) < MICROSCOPIC_PIXEL else "mm"
        planes = ANATOMICAL_PLANES if self.is_anatomical else (("Pictures", ""),)
        channels = 1 if self.is_colour else self.scan.channels
        sample = self.image[tuple(slice(None, None, 1 + length // SAMPLED_SIDE) for length in self.shape)]
        return {
            "shape": self.shape,
            "spacing": [length / MILLIMETRES.get(unit, 1) for length in spacing],
            "stated": [length / MILLIMETRES[unit] for length in stated],
            "unit": unit,
            "channels": () if self.is_colour else self.scan.channel_names,
            "planes": [
                {"name": name, "sides": sides, "shown": self._shown_shape(axis)}
                for axis, (name, sides) in enumerate(planes)
            ],
            "firstPlane": self._first_plane(),
            "windows": [self._windows(sample, channel) for channel in range(channels)],
        }

    def _first_plane(self) -> int:
        spacing = self._spacing()
        has_thick_slices = self.is_anatomical and max(spacing) > 2 * min(spacing)
        return int(np.argmax(spacing)) if has_thick_slices else 0

    def _spacing(self) -> tuple[float, ...]:
        spacing = (to_canonical(self.scan) if self.is_anatomical else self.scan).spacing or (1.0, 1.0)
        return spacing[::-1] if self.scan.is_volume else (1.0, *spacing)

    def _stated_spacing(self) -> tuple[float, ...]:
        """A cine may state the size of its pixels, though its frames lie no distance apart."""
        if self.scan.is_volume and steps_of(self.scan) is not None:
            return self._spacing()
        return self.scan.pixel_spacing or ()

    def _shown_shape(self, axis: int) -> tuple[int, ...]:
        sides = np.delete(self.shape, axis)
        return tuple(np.ceil(sides * min(1, LONGEST_SIDE / sides.max())).astype(int).tolist())

    def _windows(self, sample: np.ndarray, channel: int) -> list[dict[str, Any]]:
        """Named ranges of values. The first is the default, and the last is the widest."""
        sample = sample if self.is_colour else sample[..., channel]
        finite = sample[np.isfinite(sample) & (sample != self.scan.padding)].astype(float)
        least, low, high, most = np.percentile(finite, (0, 0.5, 99.8, 100)) if finite.size else np.zeros(4)
        if sample.dtype == np.uint8:
            least, most = 0, 255
        whole = least, most if most > least else least + 1
        windows = {"Automatic": (low, high) if high > low and not self.is_colour else whole}
        if not self.is_colour and in_hounsfield_units(self.scan, channel):
            windows = {**CT_WINDOWS, **windows}
        windows["Full range"] = whole
        return [{"name": name, "low": float(a), "high": float(b)} for name, (a, b) in windows.items()]
