"""A model's guesses at the unpainted parts of a case, for the network to learn from."""

import numpy as np
from scipy import ndimage

from nestseg.inference.postprocessing import argmax_labels
from nestseg.inference.predictor import Predictor, predict_scan
from nestseg.inference.sliding_window import logit_planes
from nestseg.model.description import ModelDescription
from nestseg.model.preprocessing import working_labels
from nestseg.scans import UNLABELLED, Scan
from nestseg.training.cases import PreparedCase

HINTED_PLANES = 12
DOUBTED_PIXELS = 12


def hints_for(case: PreparedCase, scan: Scan, guide: Predictor, learner: ModelDescription) -> np.ndarray:
    """On the working grid. A volume, whose grid is the guide's too, gets them on a few planes only."""
    recipe = learner.preprocessing
    if not scan.is_volume:
        prediction = predict_scan([guide], scan)
        objects = None if prediction.objects is None else working_labels(prediction.objects, scan, recipe)
        return learner.target.encode(working_labels(prediction.labels, scan, recipe), objects)
    hints, depth = np.full_like(case.labels, UNLABELLED), len(case.labels)
    painted = np.flatnonzero(case.labels.min((1, 2)) != UNLABELLED)[:: depth // HINTED_PLANES + 1]
    # A 3-D network needs whole slabs.
    reach = recipe.neighbours if recipe.dims == 2 else guide.model.tiling.size[0] // 2
    for plane in {*painted.tolist(), *np.linspace(0, depth - 1, HINTED_PLANES).astype(int).tolist()}:
        if hints[plane, 0, 0] == UNLABELLED:
            first = max(plane - reach, 0)
            planes = logit_planes(case.image[:, first : plane + reach + 1], guide, guide.model)
            for at, logits in enumerate(planes, first):
                if at == plane or recipe.dims == 3:
                    hints[at] = argmax_labels(guide.model.target.class_logits(logits))
    return hints


def doubted(hints: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Without those around a label that contradicts them."""
    kept = hints.copy()
    for plane in np.flatnonzero(labels.min((1, 2)) != UNLABELLED):
        is_corrected = (labels[plane] != UNLABELLED) & (labels[plane] != hints[plane])
        kept[plane][ndimage.maximum_filter(is_corrected, 2 * DOUBTED_PIXELS + 1)] = UNLABELLED
    return kept
