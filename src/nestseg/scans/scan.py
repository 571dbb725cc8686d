"""An image or a mask in memory, with its place in the world."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


class Plane(NamedTuple):
    """Where a picture lies that was saved as a slice, such as a NIfTI of X×Y×1."""

    affine: np.ndarray
    """The file's three indices to RAS millimetres."""
    axes: tuple[int, int, int]
    """The file's axis that counts the picture's rows, that of its columns, and that of length 1."""
    is_flat: bool = False
    """The file has only two axes."""
    may_be_transposed: bool = False
    """Its header does not show whether its writer put rows or columns first."""


@dataclass(frozen=True, eq=False)
class Scan:
    """A picture, (rows, columns[, channels]), or a volume, (i, j, k[, channels]).

    Time is the last axis of the grid: (columns, rows, frames) or (i, j, k, frames), before any channels.
    Values are the file's true ones: rescaled to physical units, never clipped or normalised.
    """

    array: np.ndarray
    affine: np.ndarray | None = None
    """Voxel indices to RAS millimetres, 4×4. Pictures have none."""
    pixel_spacing: tuple[float, float] | None = None
    """Millimetres between the rows and between the columns of a picture or a stack, where the file says."""
    source: Path | None = None
    patient: str | None = field(default=None, repr=False)
    """A digest of the patient ID, for keeping a patient on one side of a split. Never saved in a run."""
    frame_of_reference: str | None = field(default=None, repr=False)
    """DICOM's UID for the coordinates. Scans that share it lie in one patient, in one position."""
    palette: tuple[tuple[int, int, int], ...] | None = field(default=None, repr=False)
    """The colour of each index, for a mask saved as a palette picture."""
    lossy: bool = False
    """The file was compressed as JPEG is, so a mask's edges may ring."""
    is_stack: bool = False
    """Picture k is `array[:, :, k].swapaxes(0, 1)`, and the affine is nominal. `axes` says what k counts."""
    time_axis: int | None = None
    """2 for pictures in time, and 3 for volumes in time."""
    frame_interval: float | None = None
    """Seconds from one frame to the next, where the file says."""
    format: str | None = None
    """The name of the format that it was read from. Each has its own habits of laying out a grid."""
    is_partial: bool = False
    """A DICOM SEG or a Slicer segmentation, which may leave out the parts of its image that hold no label."""
    slice_positions: np.ndarray | None = field(default=None, repr=False)
    """Where along k the file's own slices lie, as fractional indices, if the grid may have others too."""
    page_order: np.ndarray | None = field(default=None, repr=False)
    """The file's own slice on each page in ImageJ and QuPath, which sort DICOM by instance number."""
    modality: str | None = None
    """DICOM's code, such as CT or MR, where the file says."""
    padding: float | None = None
    """The value that stands for no data, where the file says."""
    channel_names: tuple[str, ...] = ()
    has_nominal_spacing: bool = False
    """A volume whose file leaves out a voxel size, so that its affine is not in millimetres."""
    exif_orientation: int = 1
    """The EXIF turn that was applied to the stored pixels; 1 is none."""
    plane: Plane | None = field(default=None, repr=False)
    other_affines: tuple[np.ndarray, ...] = field(default=(), repr=False)
    """Where other programs take the file's grid to lie, and so save the masks that are drawn in them."""
    as_stated: "Scan | None" = field(default=None, repr=False)
    """The scan before `--pixel-size`. Where its file has a place, masks are saved there."""
    in_slide: tuple[int, int, int] | None = None
    """For a region of a slide: the x and y of its corner there, and how many pixels each of its own spans."""

    @property
    def is_volume(self) -> bool:
        """Whether the grid has three axes or more. The third may be time."""
        return self.affine is not None

    @property
    def has_time(self) -> bool:
        return self.time_axis is not None

    @property
    def axes(self) -> str:
        """What each axis of the grid counts: YX, XYZ, XYT or XYZT."""
        if self.time_axis is None:
            return "XYZ" if self.is_volume else "YX"
        return "XYZ"[: self.time_axis] + "T"

    @property
    def shape(self) -> tuple[int, ...]:
        """The grid, without channels."""
        return self.array.shape[: len(self.axes)]

    @property
    def channels(self) -> int:
        return self.array.shape[-1] if self.array.ndim > len(self.shape) else 1

    @property
    def spacing(self) -> tuple[float, ...] | None:
        """Millimetres per step along the first three axes of the grid, where known."""
        if self.affine is None:
            return self.pixel_spacing
        return tuple(np.linalg.norm(self.affine[:3, :3], axis=0).tolist())

    @property
    def known_sizes(self) -> int:
        """Along how many axes the size of a voxel is known: 0, 2 or 3."""
        if self.is_volume and not self.has_nominal_spacing:
            return 3
        return 2 if self.pixel_spacing else 0

    def mapped(self, change: Callable[[np.ndarray], np.ndarray]) -> "Scan":
        """The scan with one change made to its array."""
        return replace(self, array=change(self.array))

    def frame(self, k: int) -> "Scan":
        """One step along the grid's last axis: a time point, or else a picture of a stack."""
        if self.time_axis == 3:
            stated = self.as_stated and self.as_stated.frame(k)
            volume = self.mapped(lambda array: self.in_frame(array, k))
            return replace(volume, time_axis=None, frame_interval=None, as_stated=stated)
        spacing = self.pixel_spacing
        if self.spacing and not self.has_nominal_spacing:
            spacing = self.spacing[1], self.spacing[0]
        return Scan(
            self.in_frame(self.array, k),
            pixel_spacing=spacing,
            source=self.source,
            modality=self.modality,
            padding=self.padding,
            channel_names=self.channel_names,
            patient=self.patient,
            format=self.format,
            plane=self.plane,
        )

    def frames(self) -> Iterator["Scan"]:
        """Each time point, which is the scan itself if it has no time."""
        return map(self.frame, range(self.shape[-1])) if self.has_time else iter([self])

    def in_frame(self, array: np.ndarray, k: int) -> np.ndarray:
        """The part of an array on this grid that lies on `frame(k)`, as a view."""
        return array[:, :, :, k] if self.time_axis == 3 else array[:, :, k].swapaxes(0, 1)

    def joined(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """An array for each `frame`, as one on this grid."""
        whole = np.asarray(arrays)
        return np.moveaxis(whole, 0, 3) if self.time_axis == 3 else whole.swapaxes(0, 2)


def placed(array: np.ndarray, affine: np.ndarray, known_sizes: int, has_time: bool = False) -> Scan:
    """A volume whose affine is in millimetres along its first `known_sizes` axes. Time is its fourth."""
    across, down = np.linalg.norm(affine[:3, :2], axis=0).tolist()
    spacing = (down, across) if known_sizes == 2 else None
    return Scan(
        array, affine, spacing, has_nominal_spacing=known_sizes < 3, time_axis=3 if has_time else None
    )


def stack_affine(pixel_spacing: tuple[float, float] | None, step: float) -> np.ndarray:
    """The nominal affine of pictures that have no place in the patient, as ITK's viewers assume it."""
    down, across = pixel_spacing or (1.0, 1.0)
    return LPS_TO_RAS @ np.diag([across, down, step, 1.0])


def from_frames(frames: np.ndarray, pixel_spacing: tuple[float, float] | None, step: float | None) -> Scan:
    """A stack of (frames, rows, columns[, channels]), or a picture if there is only one frame."""
    if len(frames) == 1:
        return Scan(np.ascontiguousarray(frames[0]), pixel_spacing=pixel_spacing)
    step = step if pixel_spacing else None
    affine = stack_affine(pixel_spacing, step or min(pixel_spacing or [1.0]))
    return Scan(frames.swapaxes(0, 2), affine, pixel_spacing, is_stack=True, has_nominal_spacing=not step)


def from_pages(
    pages: np.ndarray, pixel_spacing: tuple[float, float] | None, step: float | None, interval: float | None
) -> Scan:
    """The scan of (times, slices, rows, columns[, channels]); an axis of one time or slice is dropped."""
    if len(pages) == 1:
        return from_frames(pages[0], pixel_spacing, step)
    if pages.shape[1] == 1:
        return replace(from_frames(pages[:, 0], pixel_spacing, None), time_axis=2, frame_interval=interval)
    first = from_frames(pages[0], pixel_spacing, step)
    return replace(first, array=pages.swapaxes(0, 3).swapaxes(1, 2), time_axis=3, frame_interval=interval)


def as_pages(scan: Scan) -> np.ndarray:
    """A view of any scan as (times, slices, rows, columns, channels), the order of microscopes' files."""
    array = scan.array if scan.array.ndim > len(scan.shape) else scan.array[..., None]
    letters = scan.axes + "C" + "".join(axis for axis in "TZ" if axis not in scan.axes)
    return np.expand_dims(array, tuple(range(array.ndim, 5))).transpose([*map(letters.index, "TZYXC")])
