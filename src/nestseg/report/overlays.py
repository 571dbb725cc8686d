"""Segmentations drawn as outlines on their images."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from nestseg.labels import MaskClass, Segmentation, default_colour
from nestseg.labels.frames import frame_of
from nestseg.model.intensities import in_hounsfield_units
from nestseg.scans import Scan, to_canonical

SIDE = 512
REFERENCE_COLOUR, UNLABELLED_COLOUR = (0, 200, 255), (130, 130, 130)

Colours = dict[str, tuple[int, ...]]
"""A key: the colour of each thing that a picture shows."""


def overlay(image: Scan, segmentation: Segmentation, reference: Segmentation | None = None) -> Image.Image:
    """Outline each class or object whole, in its class's colour, and those of `reference` in blue.

    Unlabelled pixels are hatched. A volume or a film is shown where it shows its classes best.
    """
    shown = [segmentation] if reference is None else [reference, segmentation]
    image, shown = best_frame(image, shown)
    image, shown = axial_slice(image, shown, [each.labels for each in shown])
    canvas = backdrop(image)
    colours = np.array([default_colour(index) for index in range(len(shown[-1].classes))], np.uint8)
    for at, each in enumerate(shown, 1):
        hatch(canvas, each.unlabelled)
        for layer in each.layers:
            edge = outline(codes := fitted(layer, canvas), 1 if each.has_objects else 2)
            canvas[edge] = colours[each.classes_in(codes[edge])] if at == len(shown) else REFERENCE_COLOUR
    return Image.fromarray(canvas)


def class_key(classes: Sequence[MaskClass]) -> Colours:
    """The colours in which `overlay` draws classes. They start with the background, which has none."""
    return {each.title: default_colour(index) for index, each in enumerate(classes) if index}


def best_frame(image: Scan, segmentations: Sequence[Segmentation]) -> tuple[Scan, list[Segmentation]]:
    """Of a film, the time at which most is outlined. Any other scan stays as it is."""
    if not image.has_time:
        return image, list(segmentations)
    space = tuple(range(len(image.shape) - 1))
    time = int(np.sum([np.count_nonzero(each.labels, space) for each in segmentations], axis=0).argmax())
    return image.frame(time), [frame_of(replace(each, grid=image), time) for each in segmentations]


def axial_slice(
    image: Scan, segmentations: Sequence[Segmentation], shown: Sequence[np.ndarray]
) -> tuple[Scan, list[Segmentation]]:
    """Of a volume, the slice that best shows the class indices in `shown`. A picture stays as it is.

    A small class weighs as much as a large one. The front is at the top and the patient's right on the left,
    as radiologists view it.
    """
    if not image.is_volume:
        return image, list(segmentations)

    def upright(array: np.ndarray) -> np.ndarray:
        return to_canonical(Scan(array, image.affine)).array

    def plane(array: np.ndarray) -> np.ndarray:
        return upright(array)[::-1, ::-1, level].swapaxes(0, 1)

    merit = np.sum([_merit(upright(labels)) for labels in shown], axis=0)
    level = merit.argmax() if merit.any() else len(merit) // 2
    across, down, _ = np.linalg.norm(np.asarray(to_canonical(image).affine)[:3, :3], axis=0)
    picture = replace(
        image, array=plane(image.array), affine=None, pixel_spacing=(down, across), is_stack=False
    )
    return picture, [each.mapped(plane, picture) for each in segmentations]


def _merit(labels: np.ndarray) -> np.ndarray:
    """For each slice, the sum of its classes' widths, each as a share of its widest."""
    planes, count = np.moveaxis(labels, 2, 0), int(labels.max()) + 1
    areas = np.array([np.bincount(plane[plane > 0], minlength=count) for plane in planes])
    return np.sqrt(areas / areas.max(axis=0).clip(min=1)).sum(axis=1)


def backdrop(picture: Scan) -> np.ndarray:
    """A picture in eight-bit colour and its true proportions, with a longer side of SIDE."""
    extent = np.multiply(picture.shape, picture.spacing or 1)
    height, width = (SIDE * extent / extent.max()).round().clip(min=1).astype(int).tolist()
    return np.array(_visible(picture).resize((width, height), Image.Resampling.BILINEAR).convert("RGB"))


def fitted(codes: np.ndarray, canvas: np.ndarray) -> np.ndarray:
    """A label map at the canvas's size. However much it shrinks, nothing is lost to a larger neighbour."""
    ranks, commonest_first = _rarities(codes)
    for axis, length in enumerate(canvas.shape[:2]):
        scale = ranks.shape[axis] / length
        firsts = (np.arange(length) + 0.5 * (scale < 1)) * scale
        ranks = np.maximum.reduceat(ranks, firsts.astype(int), axis)
    return commonest_first[ranks]


def hatch(canvas: np.ndarray, region: np.ndarray | None) -> None:
    if region is not None:
        stripes = np.indices(canvas.shape[:2]).sum(axis=0) % 10 == 0
        canvas[stripes & (fitted(~region, canvas) == 0)] = UNLABELLED_COLOUR


def outline(codes: np.ndarray, width: int) -> np.ndarray:
    """The outermost pixels of each region. A border between two is drawn once, by the smaller."""
    ranks, _ = _rarities(codes)
    padded, both = np.pad(ranks, width, mode="edge"), 2 * width
    rows, columns = padded[:, width:-width], padded[width:-width]
    return np.min((rows[both:], rows[:-both], columns[:, both:], columns[:, :-both]), axis=0) < ranks


def _visible(picture: Scan) -> Image.Image:
    """Eight bits that show the picture: colour as it is, CT in a soft-tissue window, the rest stretched."""
    plane = picture.array
    if plane.ndim == 3:
        if plane.shape[-1] == 3 and plane.dtype == np.uint8:
            return Image.fromarray(plane)
        plane = plane[..., 0]
    step = 1 + max(plane.shape) // (2 * SIDE)
    plane = plane[::step, ::step].astype(np.float32)
    finite = plane[np.isfinite(plane)]
    low, high = np.percentile(finite, (0.5, 99.8)) if finite.size else (0, 1)
    if in_hounsfield_units(replace(picture, array=plane)):
        low, high = -160, 240
    scaled = np.nan_to_num((plane - low) / ((high - low) or 1)).clip(0, 1)
    return Image.fromarray((255 * scaled).astype(np.uint8))


def _rarities(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's rank, and the code of each rank: 0, and then ever rarer ones."""
    codes = codes.view(np.uint8) if codes.dtype == bool else codes
    areas = np.bincount(codes[codes > 0].astype(np.intp), minlength=1)
    areas[0] = codes.size + 1
    commonest_first = np.argsort(-areas, kind="stable")
    return np.argsort(commonest_first).astype(np.min_scalar_type(len(areas)))[codes], commonest_first
