"""Masks drawn as outlines on their images."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from nestseg.labels import UNLABELLED, MaskClass, classes
from nestseg.model.intensities import in_hounsfield_units
from nestseg.scans import Scan, to_canonical

SIDE = 512
CLASS_COLOURS = np.array(classes.CLASS_COLOURS, np.uint8)
REFERENCE_COLOUR, UNLABELLED_COLOUR = (0, 200, 255), (130, 130, 130)

Colours = dict[str, tuple[int, ...]]
"""A key: the colour of each thing that a picture shows."""


def overlay(image: Scan, labels: np.ndarray, reference: np.ndarray | None = None) -> Image.Image:
    """Outline each class of `labels` in its own colour, and those of `reference` in blue.

    Both hold class indices on the image's grid. Unlabelled pixels are hatched. A volume is shown by the
    axial slice that shows its classes best.
    """
    masks = [labels] if reference is None else [labels, reference]
    if image.is_volume:
        image, masks = axial_slice(image, masks, masks)
    canvas = backdrop(image)
    labels, *others = (fitted(mask, canvas) for mask in masks)
    for mask in (labels, *others):
        hatch(canvas, mask == UNLABELLED)
    for mask in others:
        canvas[_outline(mask)] = REFERENCE_COLOUR
    edge = _outline(labels)
    canvas[edge] = CLASS_COLOURS[(labels[edge] - 1) % len(CLASS_COLOURS)]
    return Image.fromarray(canvas)


def class_key(mask_classes: Sequence[MaskClass]) -> Colours:
    """The colours in which `overlay` draws classes. They start with the background, which has none."""
    colours = np.resize(CLASS_COLOURS, (len(mask_classes), 3)).tolist()
    return {each.name or f"Class {each.key}": tuple(colours[at]) for at, each in enumerate(mask_classes[1:])}


def axial_slice(
    image: Scan, masks: Sequence[np.ndarray], shown: Sequence[np.ndarray]
) -> tuple[Scan, list[np.ndarray]]:
    """A volume and its masks as pictures, in the slice that best shows the classes of the `shown` masks.

    A small class weighs as much as a large one. The front is at the top and the patient's right on the left,
    as radiologists view it.
    """

    def upright(array: np.ndarray) -> np.ndarray:
        return to_canonical(replace(image, array=array)).array

    merit = np.sum([_merit(upright(mask)) for mask in shown], axis=0)
    level = merit.argmax() if merit.any() else len(merit) // 2
    picture, *planes = (upright(each)[::-1, ::-1, level].swapaxes(0, 1) for each in (image.array, *masks))
    across, down, _ = np.linalg.norm(np.asarray(to_canonical(image).affine)[:3, :3], axis=0)
    return replace(image, array=picture, affine=None, pixel_spacing=(down, across), is_stack=False), planes


def _merit(labels: np.ndarray) -> np.ndarray:
    """For each slice, the sum of its classes' widths, each as a share of its widest."""
    planes = np.moveaxis(labels, 2, 0)
    areas = np.array([np.bincount(plane[plane > 0], minlength=UNLABELLED)[:UNLABELLED] for plane in planes])
    return np.sqrt(areas / areas.max(axis=0).clip(min=1)).sum(axis=1)


def backdrop(picture: Scan) -> np.ndarray:
    """A picture in eight-bit colour and its true proportions, with a longer side of SIDE."""
    extent = np.multiply(picture.shape, picture.spacing or 1)
    height, width = (SIDE * extent / extent.max()).round().clip(min=1).astype(int).tolist()
    return np.array(_visible(picture).resize((width, height), Image.Resampling.BILINEAR).convert("RGB"))


def fitted(labels: np.ndarray, canvas: np.ndarray) -> np.ndarray:
    """The labels at the canvas's size. However much they shrink, no object is lost, and rare classes win."""
    ranks, commonest_first = _rarities(labels)
    for axis, length in enumerate(canvas.shape[:2]):
        scale = ranks.shape[axis] / length
        firsts = (np.arange(length) + 0.5 * (scale < 1)) * scale
        ranks = np.maximum.reduceat(ranks, firsts.astype(int), axis)
    return commonest_first[ranks]


def hatch(canvas: np.ndarray, region: np.ndarray) -> None:
    canvas[region & (np.indices(region.shape).sum(axis=0) % 10 == 0)] = UNLABELLED_COLOUR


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


def _outline(labels: np.ndarray) -> np.ndarray:
    """The two outermost pixels of each region. A border between classes is drawn once, by the rarer."""
    ranks, _ = _rarities(labels)
    padded = np.pad(ranks, 2, mode="edge")
    neighbours = (padded[4:, 2:-2], padded[:-4, 2:-2], padded[2:-2, 4:], padded[2:-2, :-4])
    return (labels != UNLABELLED) & (np.min(neighbours, axis=0) < ranks)


def _rarities(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's rank, and the label of each rank: background, unlabelled, then ever rarer classes."""
    areas = np.bincount(labels.ravel(), minlength=UNLABELLED + 1)
    areas[[0, UNLABELLED]] = labels.size + 2, labels.size + 1
    commonest_first = np.argsort(-areas, kind="stable").astype(np.uint8)
    return np.argsort(commonest_first).astype(np.uint8)[labels.astype(np.uint8, copy=False)], commonest_first
