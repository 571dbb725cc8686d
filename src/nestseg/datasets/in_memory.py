"""Cases that are arrays or `Scan`s already."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nestseg.datasets.layouts.listing import CaseFiles, Listing
from nestseg.datasets.options import DataOptions
from nestseg.errors import InputError, raise_together
from nestseg.labels import Segmentation
from nestseg.scans import Scan
from nestseg.scans.values import MAX_CHANNELS, describe, true_values


class Cases:
    """Images with their masks: arrays, `Scan`s or `Segmentation`s. The arrays are not copied.

    An image is (rows, columns) or (i, j, k), with any channels last. A mask has the same grid, and holds
    booleans, class numbers, greys or, for a picture, RGB colours. A volume without a `Scan` has no spacing.
    Cases with equal `patients` stay on one side of a split.
    """

    def __init__(
        self,
        images: Iterable[ArrayLike | Scan],
        masks: Iterable[ArrayLike | Scan | Segmentation],
        names: Iterable[object] | None = None,
        patients: Iterable[object] | None = None,
    ) -> None:
        images = _listed(images, "images")
        width = len(str(len(images) - 1))
        numbers = [f"{at:0{width}}" for at in range(len(images))]
        masks = _listed(masks, "masks", len(images))
        labels = numbers if names is None else list(map(str, _listed(names, "names", len(images))))
        owners = [None] * len(images) if patients is None else _listed(patients, "patients", len(images))
        problems = [
            InputError("names", f"has {name!r} {uses} times", "Give each case a name of its own")
            for name, uses in Counter(labels).items()
            if uses > 1
        ]
        self._cases = []
        for at, (image, mask, name, owner) in enumerate(zip(images, masks, labels, owners, strict=True)):
            patient = None if owner is None else str(owner)
            try:
                self._cases.append(CaseFiles(name, (), (), patient=patient, scans=_as_scans(image, mask, at)))
            except InputError as error:
                problems.append(error)
        raise_together(problems)

    def __len__(self) -> int:
        return len(self._cases)

    def listing(self, options: DataOptions) -> Listing:
        return Listing(options, list(self._cases))


def _listed(items: Iterable[Any], name: str, count: int | None = None) -> Sequence[Any]:
    if isinstance(items, str) or not isinstance(items, Iterable):
        raise InputError(name, f"is a {type(items).__name__}", "Give a list, with one item for each case")
    if not (listed := list(items)):
        raise InputError(name, "is empty", "Give one item for each case")
    if count not in (None, len(listed)):
        raise InputError(name, f"has {len(listed)} items for {count} images", "Give one for each image")
    return listed


def _as_scans(
    image: ArrayLike | Scan, mask: ArrayLike | Scan | Segmentation, at: int
) -> tuple[Scan, Scan | Segmentation]:
    """The mask's axes tell an array's grid from its channels."""
    if isinstance(mask, Segmentation):
        grid, _ = _as_scans(image, replace(mask.grid, array=mask.layers[0]), at)
        return grid, mask
    image_name, mask_name = Path(f"images[{at}]"), Path(f"masks[{at}]")
    pixels, labels = _numbers(image, image_name), _numbers(mask, mask_name)
    if isinstance(image, Scan):
        grid = replace(image, array=pixels, source=image.source or image_name)
    elif isinstance(mask, Scan):
        grid = Scan(pixels, mask.affine, mask.pixel_spacing, image_name)
    elif pixels.ndim == 2 or labels.ndim == 2 or (labels.ndim == 3 and labels.shape[2] in (1, 3)):
        grid = Scan(pixels, source=image_name)
    else:
        grid = Scan(pixels, np.eye(4), source=image_name, has_nominal_spacing=True)
    axes = 3 if grid.is_volume else 2
    fits = isinstance(image, Scan) and isinstance(mask, Scan)  # they are aligned in patient space later
    fits = fits or labels.shape[:axes] == grid.shape
    if not fits or grid.channels > MAX_CHANNELS or {pixels.ndim, labels.ndim} - {axes, axes + 1}:
        raise InputError(
            mask_name,
            f"has the shape {describe(labels.shape)}, and its image {describe(pixels.shape)}",
            "Give both the same grid of 2 or 3 axes, with any channels last",
        )
    if not isinstance(mask, Scan):
        mask = Scan(labels, grid.affine, is_stack=grid.is_stack)
    mask = replace(mask, array=labels, source=mask.source or mask_name)
    return _squeezed(grid), _squeezed(mask)


def _numbers(item: ArrayLike | Scan, name: Path) -> np.ndarray:
    try:
        array = np.asarray(item.array if isinstance(item, Scan) else item)
        if array.ndim < 2 or not array.size:
            raise ValueError(f"its shape is {array.shape}")
        return true_values(array)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(name, f"is no image ({error})", "Give an array of numbers, or a Scan") from error


def _squeezed(scan: Scan) -> Scan:
    return replace(scan, array=scan.array.reshape(scan.shape)) if scan.channels == 1 else scan
