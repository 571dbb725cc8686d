"""Where a prediction is right, and where it is wrong: pixel by pixel, or object by object."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from nestseg.labels import MaskClass, Segmentation
from nestseg.metrics.case import match_segmentations
from nestseg.report.overlays import (
    Colours,
    axial_slice,
    backdrop,
    best_frame,
    fitted,
    hatch,
    outline,
    overlay,
)
from nestseg.scans import Scan

VERDICTS: Colours = {
    "Right": (0, 190, 130),
    "Missed": (0, 150, 255),
    "Extra": (255, 125, 0),
    "Wrong class": (220, 60, 220),
    "Merged": (255, 225, 0),
    "Split": (235, 30, 50),
}
RIGHT, MISSED, EXTRA, WRONG_CLASS, MERGED, SPLIT = np.arange(1, 7, dtype=np.uint8)
OPACITIES = np.array([0, 0.35, *[0.8] * 5])
PREDICTED_OUTLINE = (255, 255, 255)


def error_key(by_objects: bool, classes: int) -> Colours:
    """For so many foreground classes."""
    key = {name: colour for name, colour in VERDICTS.items() if classes > 1 or name != "Wrong class"}
    if by_objects:
        key = {"False" if name == "Extra" else name: colour for name, colour in key.items()}
        return key | {"Predicted outline": PREDICTED_OUTLINE}
    return {name: colour for name, colour in key.items() if name not in ("Merged", "Split")}


def error_pictures(
    image: Scan,
    predictions: Sequence[Segmentation],
    reference: Segmentation,
    by_objects: bool = False,
    only_reference: bool = False,
) -> list[Image.Image]:
    """Outlines, and then each prediction's errors, all in the view that best shows classes and errors.

    The outlines are the reference's and, unless `only_reference`, the first prediction's.
    """
    image, (reference, *predictions) = best_frame(image, [reference, *predictions])
    shown = [reference.labels]
    for labels in (each.labels for each in predictions if image.is_volume):
        shown.append(np.where(shown[0] > 0, shown[0], labels) * (labels != shown[0]))
    # Objects are matched whole, before a slice is taken.
    judged = [_judged_objects(each, reference) for each in predictions if by_objects]
    image, (reference, *planes) = axial_slice(image, [reference, *predictions, *judged], shown)
    predictions, judged = planes[: len(predictions)], planes[len(predictions) :]
    verdicts = [each.labels for each in judged] or [_judged_pixels(each, reference) for each in predictions]
    nothing = replace(reference, layers=(0 * reference.layers[0],), unlabelled=None)
    return [
        overlay(image, nothing if only_reference else predictions[0], reference),
        *(
            _error_map(image, own, reference.unlabelled, each.numbered().layers if by_objects else ())
            for own, each in zip(verdicts, predictions, strict=True)
        ),
    ]


def _judged_pixels(predicted: Segmentation, reference: Segmentation) -> np.ndarray:
    """Each class counts whole, also where another lies on top of it."""
    guessed, true = (np.array([*map(each.classes_in, each.layers)]) for each in (predicted, reference))
    guessed[np.isin(guessed, reference.undrawn)] = 0
    missed, extra = (
        ((own > 0) & (own[:, None] != other).all(axis=1)).any(axis=0)
        for own, other in ((true, guessed), (guessed, true))
    )
    return np.select([missed & extra, missed, extra, true.any(axis=0)], [WRONG_CLASS, MISSED, EXTRA, RIGHT])


def _judged_objects(predicted: Segmentation, reference: Segmentation) -> Segmentation:
    """The false objects and those of the reference, with verdicts for classes."""
    predicted, reference = predicted.numbered(), reference.numbered()
    assert predicted.object_classes is not None and reference.object_classes is not None
    matching = match_segmentations(predicted, reference)
    errors, pairs = matching.errors(), matching.matched
    truths = matching.reference.numbers[matching.truths[pairs]]
    guesses = matching.predicted.numbers[matching.guesses[pairs]]
    true, false = (
        np.zeros(len(each), np.uint8) for each in (reference.object_classes, predicted.object_classes)
    )
    is_right = reference.object_classes[truths] == predicted.object_classes[guesses]
    true[truths], false[errors.false] = np.where(is_right, RIGHT, WRONG_CLASS), EXTRA
    true[errors.merged], true[errors.split], true[errors.missed] = MERGED, SPLIT, MISSED
    layers = (*(false[layer] for layer in predicted.layers), *(true[layer] for layer in reference.layers))
    classes = tuple(MaskClass(value=value) for value in range(len(OPACITIES)))
    return Segmentation(reference.grid, classes, (np.max(layers, axis=0),))


def _error_map(
    picture: Scan, verdicts: np.ndarray, unlabelled: np.ndarray | None, outlined: Sequence[np.ndarray]
) -> Image.Image:
    grey = backdrop(picture).mean(axis=-1, keepdims=True)
    verdicts = fitted(verdicts if unlabelled is None else verdicts * ~unlabelled, grey)
    colours, opacity = np.array([(0, 0, 0), *VERDICTS.values()])[verdicts], OPACITIES[verdicts][..., None]
    canvas = (0.7 * grey * (1 - opacity) + colours * opacity).astype(np.uint8)
    hatch(canvas, unlabelled)
    for layer in outlined:
        canvas[outline(fitted(layer, canvas), 1)] = PREDICTED_OUTLINE
    return Image.fromarray(canvas)
