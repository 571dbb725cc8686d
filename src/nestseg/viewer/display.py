"""How a scan's grid lies on the screen."""

from dataclasses import replace
from typing import Any

import numpy as np

from nestseg.metrics.geometry import steps_of
from nestseg.metrics.measurements import ObjectMeasurement
from nestseg.model.intensities import in_hounsfield_units
from nestseg.model.resampling import resample_labels, resize_plane
from nestseg.scans import Scan, to_canonical
from nestseg.scans.units import MILLIMETRES

LONGEST_SIDE = 2048
FINEST_MILLIMETRES = 0.02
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

    def profiles(self, labels: np.ndarray) -> list[list[int]]:
        """For each plane, how many voxels of each slice are labelled."""
        inside = self.upright(labels) > 0
        return [inside.sum(tuple({0, 1, 2} - {axis})).tolist() for axis in self.axes]

    def place_of(self, found: ObjectMeasurement) -> list[float]:
        """An object's centroid as upright indices."""
        if self.is_anatomical:
            affine = np.asarray(to_canonical(self.scan).affine)
            indices = np.linalg.solve(affine, np.array([found.x, found.y, found.z, 1]))
            return (np.array(self.shape) - 1 - indices[2::-1]).tolist()
        depth, down, across = (1, 1, 1) if steps_of(self.scan) is None else self._spacing()
        # For an object within one picture of a stack, z is that picture's index.
        return [(found.z or 0) / (depth if found.volume else 1), found.y / down, found.x / across]

    def describe(self) -> dict[str, Any]:
        """All that the page is told of a scan. Of its header, only the geometry is among it."""
        spacing, stated = self._spacing(), self._stated_spacing()
        unit = "px" if not stated else "um" if min(stated) < FINEST_MILLIMETRES else "mm"
        planes = ANATOMICAL_PLANES if self.is_anatomical else (("Pictures", ""),)
        channels = 1 if self.is_colour else self.scan.channels
        sample = self.image[tuple(slice(None, None, 1 + length // SAMPLED_SIDE) for length in self.shape)]
        has_thick_slices = self.is_anatomical and max(spacing) > 2 * min(spacing)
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
            "firstPlane": int(np.argmax(spacing)) if has_thick_slices else 0,
            "windows": [self._windows(sample, channel) for channel in range(channels)],
        }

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
