"""Where a prediction is right, and where it is wrong."""

import numpy as np
from PIL import Image

from nestseg.labels import UNLABELLED
from nestseg.report.overlays import Colours, axial_slice, backdrop, fitted, hatch, overlay
from nestseg.scans import Scan

ERROR_KEY: Colours = {
    "Right": (0, 190, 130),
    "Missed": (0, 150, 255),
    "Extra": (255, 125, 0),
    "Wrong class": (220, 60, 220),
}
RIGHT, MISSED, EXTRA, WRONG_CLASS = np.arange(1, 5, dtype=np.uint8)
OPACITIES = np.array([0, 0.4, 0.9, 0.9, 0.9])


def outlines_and_errors(
    image: Scan, predicted: np.ndarray, reference: np.ndarray
) -> tuple[Image.Image, Image.Image]:
    """Two pictures of one view. A volume is shown by the axial slice that best shows classes and errors."""
    if image.is_volume:
        errors = np.where(reference > 0, reference, predicted) * (predicted != reference)
        image, (predicted, reference) = axial_slice(image, [predicted, reference], [reference, errors])
    return overlay(image, predicted, reference), error_map(image, predicted, reference)


def error_map(picture: Scan, predicted: np.ndarray, reference: np.ndarray) -> Image.Image:
    wrong = np.where(predicted == 0, MISSED, np.where(reference == 0, EXTRA, WRONG_CLASS))
    verdicts = np.where(predicted == reference, RIGHT * (reference > 0), wrong)
    verdicts[reference == UNLABELLED] = UNLABELLED
    grey = backdrop(picture).mean(axis=-1, keepdims=True)
    verdicts = fitted(verdicts, grey)
    verdicts[unlabelled := verdicts == UNLABELLED] = 0
    colours, opacity = np.array([(0, 0, 0), *ERROR_KEY.values()])[verdicts], OPACITIES[verdicts][..., None]
    canvas = (0.7 * grey * (1 - opacity) + colours * opacity).astype(np.uint8)
    hatch(canvas, unlabelled)
    return Image.fromarray(canvas)
