"""Where a prediction is right, and where it is wrong."""

from dataclasses import replace

import numpy as np
from PIL import Image

from nestseg.report.overlays import overlay
from nestseg.scans import Scan, to_canonical

# Indexed by verdict: background, right, missed, extra, wrong class.
COLOURS = np.array([(0, 0, 0), (0, 190, 130), (0, 150, 255), (255, 125, 0), (220, 60, 220)])
OPACITIES = np.array([0, 0.4, 0.9, 0.9, 0.9])
LEGEND = "green is right, blue is missed, orange is extra and purple is the wrong class"


def outlines_and_errors(
    image: Scan, predicted: np.ndarray, reference: np.ndarray
) -> tuple[Image.Image, Image.Image]:
    """Two pictures of one view. A volume is shown by the axial slice with the most errors."""
    if image.is_volume:
        image, predicted, reference = _worst_slice(image, predicted, reference)
    outlines = overlay(image, predicted, reference)
    plain = np.asarray(overlay(image, np.zeros_like(predicted)).convert("L"))[..., None]

    wrong = np.where(predicted == 0, 2, np.where(reference == 0, 3, 4)).astype(np.uint8)
    verdicts = np.where(predicted == reference, reference > 0, wrong)
    if image.is_volume:
        verdicts = verdicts[::-1, ::-1, 0].T  # as `overlay` turns it
    verdicts = np.asarray(Image.fromarray(verdicts).resize(outlines.size, Image.Resampling.NEAREST))
    opacity = OPACITIES[verdicts][..., None]
    errors = 0.7 * plain * (1 - opacity) + COLOURS[verdicts] * opacity
    return outlines, Image.fromarray(errors.astype(np.uint8))


def _worst_slice(image: Scan, *masks: np.ndarray) -> tuple[Scan, np.ndarray, np.ndarray]:
    predicted, reference = (to_canonical(replace(image, array=mask)).array for mask in masks)
    errors, labelled = (np.count_nonzero(part, axis=(0, 1)) for part in (predicted != reference, reference))
    level = int(np.lexsort([labelled, errors])[-1])
    one, upright = np.s_[:, :, level : level + 1], to_canonical(image)
    return replace(upright, array=upright.array[one]), predicted[one], reference[one]
