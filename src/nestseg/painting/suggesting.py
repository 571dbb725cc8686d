"""Which case, and which slice, is most worth painting next."""

import random
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from nestseg.errors import InputError
from nestseg.inference.prediction import Prediction
from nestseg.labels import UNLABELLED
from nestseg.painting.model import ProjectModel
from nestseg.painting.predictions import Snapshot, depth_axis, slice_box
from nestseg.project_folder import Box
from nestseg.project_folder.layers import CORRECTIONS
from nestseg.scans import Scan

SECONDS = 2.0
"""The search stops then, so that it takes no longer in a large folder."""
MOST_CASES, SLICES = 64, 6
URGENCY = {"untouched": 0, "imported": 0, "painted": 1}
SPECK = 0.01
"""A share of the slice. Uncertainty about less than this counts for little."""


class Place(NamedTuple):
    case: str
    box: Box = ()
    """A volume's slice. It is empty for a picture, and while there is no model."""


def suggest(project_model: ProjectModel, shown: Place | None) -> Place | None:
    """Where the model is least sure, among a sample of the untouched cases, or else of the painted ones."""
    states = dict.fromkeys(project_model.images.sources, "untouched")
    states |= {case: each.state for case, each in project_model.history.records().items() if case in states}
    cases = [case for case, state in states.items() if state != "accepted"]
    # Each step of the work draws another sample.
    random.Random(f"{[state for state in states.values() if state != 'untouched']}{shown}").shuffle(cases)
    cases.sort(key=lambda case: URGENCY[states[case]] + 2 * bool(shown and case == shown.case))
    found: list[tuple[float, Place]] = []
    with project_model.turn():
        model, deadline = project_model.shown(), time.monotonic() + SECONDS
        for case in cases[:MOST_CASES]:
            is_less_urgent = found and URGENCY[states[case]] > URGENCY[states[found[0][1].case]]
            if model is None or is_less_urgent or (found and time.monotonic() > deadline):
                break
            with suppress(InputError):  # opening it will say what is wrong
                found += [each for each in _weighed(project_model, model, case) if each[1] != shown]
    if found:
        return max(found, key=lambda each: each[0])[1]
    return Place(cases[0]) if cases else None


def _weighed(project_model: ProjectModel, model: Snapshot, case: str) -> Iterator[tuple[float, Place]]:
    scan, settings = project_model.images.scan(case, keep=False), project_model.folder.settings()
    checked = project_model.history.read(case, project_model.images.fingerprint(scan))[1].merged(
        (*CORRECTIONS, "accepted")
    )
    for box in _slices(scan, model, project_model.version) if scan.is_volume else [()]:
        if (unchecked := checked.within(box).array() == UNLABELLED).any():
            yield _worth(model.predict(scan, settings, box, probabilities=True), unchecked), Place(case, box)


def _worth(prediction: Prediction, unchecked: np.ndarray) -> float:
    """The share of the mask that the model is unsure of. A scan unlike those it knows comes before all."""
    chances = np.asarray(prediction.probabilities)[unchecked] / np.float32(255)
    unsure = float(np.minimum(chances, 1 - chances).sum())
    size = unsure + np.count_nonzero(prediction.segmentation.labels) + SPECK * unchecked.size
    return unsure / size + bool(prediction.differences)


def _slices(scan: Scan, model: Snapshot, turn: int) -> list[Box]:
    """Evenly spread across the axis that the network works along, and other ones at each `turn`."""
    axis = depth_axis(scan, model.predictor.model.preprocessing)
    places = (np.arange(SLICES) + (0.5 + 0.618 * turn) % 1) * scan.shape[axis] / SLICES
    return [slice_box(scan.shape, axis, index) for index in sorted(set(places.astype(int).tolist()))]
