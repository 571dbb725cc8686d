"""Which case, and which slice, is most worth painting next."""

import random
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from nestseg.errors import InputError
from nestseg.inference.predictor import Predictor
from nestseg.labels import UNLABELLED
from nestseg.painting.guesses import guess, slice_box, working_axis, worth
from nestseg.painting.run_lengths import Box, within
from nestseg.painting.teacher import Teacher
from nestseg.scans import Scan

SECONDS = 2.0
"""The search stops then, so that it takes no longer in a large folder."""
MOST_CASES, SLICES = 64, 6
URGENCY = {"untouched": 0, "imported": 0, "painted": 1}


class Place(NamedTuple):
    case: str
    box: Box = ()
    """A volume's slice. It is empty for a picture, and while there is no model."""


def suggest(teacher: Teacher, shown: Place | None) -> Place | None:
    """Where the model is least sure, among a sample of the untouched cases, or else of the painted ones."""
    states = dict.fromkeys(teacher.images.sources, "untouched")
    states |= {case: each.state for case, each in teacher.history.records().items() if case in states}
    cases = [case for case, state in states.items() if state != "accepted"]
    # Each step of the work draws another sample.
    random.Random(f"{[state for state in states.values() if state != 'untouched']}{shown}").shuffle(cases)
    cases.sort(key=lambda case: URGENCY[states[case]] + 2 * bool(shown and case == shown.case))
    found: list[tuple[float, Place]] = []
    with teacher.turn():
        model, deadline = teacher.model(), time.monotonic() + SECONDS
        for case in cases[:MOST_CASES]:
            is_less_urgent = found and URGENCY[states[case]] > URGENCY[states[found[0][1].case]]
            if model is None or is_less_urgent or (found and time.monotonic() > deadline):
                break
            with suppress(InputError):  # opening it will say what is wrong
                found += [each for each in _weighed(teacher, model, case) if each[1] != shown]
    if found:
        return max(found, key=lambda each: each[0])[1]
    return Place(cases[0]) if cases else None


def _weighed(teacher: Teacher, model: Predictor, case: str) -> Iterator[tuple[float, Place]]:
    scan = teacher.images.scan(case, keep=False)
    layers = teacher.history.read(case, teacher.images.fingerprint(scan))[1]
    for box in _slices(scan, model, teacher.version) if scan.is_volume else [()]:
        part = within(layers, box)
        if (unchecked := (part["strokes"] == UNLABELLED) & (part["accepted"] == UNLABELLED)).any():
            yield worth(guess(model, scan, box, probabilities=True), unchecked), Place(case, box)


def _slices(scan: Scan, model: Predictor, turn: int) -> list[Box]:
    """Evenly spread across the axis that the network works along, and other ones at each `turn`."""
    recipe = model.model.preprocessing
    axis = next(at for at in range(3) if working_axis(scan, at, recipe) == 0) if recipe.volume else 2
    places = (np.arange(SLICES) + (0.5 + 0.618 * turn) % 1) * scan.shape[axis] / SLICES
    return [slice_box(scan.shape, axis, index) for index in sorted(set(places.astype(int).tolist()))]
