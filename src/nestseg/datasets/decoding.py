"""Decoding and measuring one case."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from nestseg.datasets.census import Census
from nestseg.datasets.drawing import read_drawing
from nestseg.datasets.listing import Entry
from nestseg.datasets.options import DataOptions
from nestseg.scans import Scan, read_channels, to_canonical


@dataclass
class Facts:
    """What is remembered of a case once its pixels are gone."""

    shape: tuple[int, ...]
    spacing: tuple[float, ...] | None
    channels: int
    intensity: tuple[float, float]
    digest: str
    mask_digest: str
    census: Census
    patient: str | None
    """Equal for cases whose headers name the same patient."""


def read_image(entry: Entry, options: DataOptions) -> Scan:
    """The case's image, with one channel if it is a grey picture stored as RGB."""
    image = entry.scans[0] if entry.scans else read_channels(entry.images)
    if not image.is_volume and image.channels == 3 and len(entry.images) <= 1:
        samples = (image.array[::16, ::16], image.array)  # the first settles most colour pictures
        if all((part[..., 0] == part[..., channel]).all() for part in samples for channel in (1, 2)):
            return replace(image, array=np.ascontiguousarray(image.array[..., 0]))
    return image


def decode(entry: Entry, label_names: Mapping[int, str], image: Scan) -> tuple[np.ndarray, Facts]:
    """The mask's codes on the image's grid, and the facts of both."""
    drawing, census = read_drawing(entry, label_names, image)
    upright = to_canonical(image) if image.is_volume else image
    low, high = _finite_range(image.array)
    # Files keep a volume's first axis fastest, and walking it in that order is several times quicker.
    values, codes = (
        array.swapaxes(0, 2) if image.is_volume else array for array in (upright.array, drawing.array)
    )
    return drawing.array, Facts(
        shape=upright.shape,
        spacing=upright.spacing,
        channels=image.channels,
        intensity=(low, high),
        digest=_digest(values, _narrowest_type(values, low, high)),
        mask_digest=_digest(codes, codes.dtype),
        census=census,
        patient=image.patient,
    )


def _finite_range(array: np.ndarray) -> tuple[float, float]:
    low, high = float(array.min()), float(array.max())
    if np.isfinite(low) and np.isfinite(high):
        return low, high
    finite = array[np.isfinite(array)]
    return _finite_range(finite) if finite.size else (0.0, 0.0)


def _narrowest_type(array: np.ndarray, low: float, high: float) -> np.dtype:
    """A type that depends on the values alone, so that a copy in another format has the same digest."""
    if array.dtype.kind == "f" and not all(
        (np.isfinite(part) & (part == np.rint(part))).all() for part in array
    ):
        return np.dtype(np.float32)
    if max(-low, high) >= 2**31:
        return np.dtype(np.float64)
    return np.result_type(np.min_scalar_type(int(low)), np.min_scalar_type(int(high)))


def _digest(array: np.ndarray, dtype: np.dtype) -> str:
    digest = hashlib.sha256(str(array.shape).encode())
    for slab in np.array_split(array, 1 + array.size // (1 << 24)):
        digest.update(np.ascontiguousarray(slab, dtype).data)
    return digest.hexdigest()[:32]
