"""An image or a mask in memory, with its place in the world."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


@dataclass(frozen=True, eq=False)
class Scan:
    """A picture, (rows, columns[, channels]), or a volume, (i, j, k[, channels]).

    Values are the file's true ones: rescaled to physical units, never clipped or normalised.
    """

    array: np.ndarray
    affine: np.ndarray | None = None
    """Voxel indices to RAS millimetres, 4×4. Pictures have none."""
    pixel_spacing: tuple[float, float] | None = None
    """Millimetres between a picture's rows and between its columns, where the file says."""
    source: Path | None = None
    patient: str | None = field(default=None, repr=False)
    """A digest of the patient ID, for keeping a patient on one side of a split. Never saved in a run."""
    palette: tuple[tuple[int, int, int], ...] | None = field(default=None, repr=False)
    """The colour of each index, for a mask saved as a palette picture."""
    label_names: dict[int, str] = field(default_factory=dict)
    """What the file calls each value of a mask."""
    lossy: bool = False
    """The file was compressed as JPEG is, so a mask's edges may ring."""
    is_stack: bool = False
    """A cine or the pages of a TIFF: picture k is `array[:, :, k].swapaxes(0, 1)`; the affine is nominal."""
    is_partial: bool = False
    """A DICOM SEG, which may leave out the parts of its image that hold no label."""
    slice_positions: np.ndarray | None = field(default=None, repr=False)
    """Where along k the file's own slices lie, as fractional indices, if the grid may have others too."""
    modality: str | None = None
    """DICOM's code, such as CT or MR, where the file says."""
    padding: float | None = None
    """The value that stands for no data, where the file says."""
    channel_names: tuple[str, ...] = ()
    has_nominal_spacing: bool = False
    """A volume whose file states no voxel size, so that its affine counts voxels and not millimetres."""

    @property
    def is_volume(self) -> bool:
        return self.affine is not None

    @property
    def shape(self) -> tuple[int, ...]:
        """The grid, without channels."""
        return self.array.shape[: 3 if self.is_volume else 2]

    @property
    def channels(self) -> int:
        return self.array.shape[-1] if self.array.ndim > len(self.shape) else 1

    @property
    def spacing(self) -> tuple[float, ...] | None:
        """Millimetres per step along each axis of the grid, where known."""
        if self.affine is None:
            return self.pixel_spacing
        return tuple(np.linalg.norm(self.affine[:3, :3], axis=0).tolist())


def stack_affine(pixel_spacing: tuple[float, float] | None, step: float) -> np.ndarray:
    """The nominal affine of pictures that have no place in the patient, as ITK's viewers assume it."""
    down, across = pixel_spacing or (1.0, 1.0)
    return LPS_TO_RAS @ np.diag([across, down, step, 1.0])
