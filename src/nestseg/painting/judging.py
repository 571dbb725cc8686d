"""Whether the network has shown that it may be the model on the screen."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from nestseg.errors import InputError
from nestseg.inference.prediction import Prediction
from nestseg.labels import UNLABELLED, Segmentation
from nestseg.metrics.matching import match_objects
from nestseg.painting.cases import PaintedCase
from nestseg.painting.predictions import Snapshot, depth_axis, slice_box
from nestseg.project_folder import Box, ProjectSettings
from nestseg.project_folder.objects import numbered
from nestseg.scans import Scan

HELD_OUT_LEAD, LEARNED_LEAD = 0.03, 0.3
"""What the network must gain over the start: on a case that it has not seen, or on one that it has."""
FEWEST_CORRECTIONS = 5
"""A gain from fewer, on a case that is not labelled throughout, may be luck."""
LOST, LOST_WEIGHT = 0.2, 0.05
"""Above this uncertainty, what a person has left alone between their outlines counts for little."""
REFUTED = 0.25
HARMLESS, SLACK = 0.02, 2.0
"""A scan that the start is sure of may change by this, and this many times what corrections changed."""
TOLERATED_LOSS = 0.05
JUDGED_CASES, UNTOUCHED_SCANS, JUDGED_VOXELS = 3, 6, 2**22


class Verdict(NamedTuple):
    gain: float
    corrected: float
    """How far the person's mask is from the start's, where the start was sure."""
    is_enough: bool


class Judge:
    def __init__(self, start: Snapshot | None, unpainted: Mapping[str, Callable[[], Scan]]) -> None:
        self._start, self._unpainted = start, unpainted
        self._of_start: dict[object, Prediction] = {}
        self.reset()

    def reset(self) -> None:
        self._witnesses: list[str] = []
        self._floor: float | None = None
        self._accepted: list[PaintedCase] = []

    def beats_start(
        self,
        network: Snapshot,
        cases: Mapping[str, PaintedCase],
        held_out: list[str],
        settings: ProjectSettings,
    ) -> bool:
        """A correction is where the start is wrong, so what the person left alone counts too, as right."""
        learned = sorted(
            cases.keys() - held_out,
            key=lambda name: (cases[name].unlabelled / cases[name].mask.labels.size, name),
        )
        verdicts = {
            name: self._verdict(network, name, cases[name], settings)
            for name in (*held_out[:JUDGED_CASES], *learned[:JUDGED_CASES])
        }
        witnesses = [
            name
            for name, each in verdicts.items()
            if each.is_enough and each.gain > (HELD_OUT_LEAD if name in held_out else LEARNED_LEAD)
        ]
        if not witnesses or np.mean([each.gain for each in verdicts.values()]) <= 0:
            return False
        corrected = max((verdicts[name].corrected for name in witnesses if name in held_out), default=0)
        for name in [name for name in self._unpainted if name not in cases][:UNTOUCHED_SCANS]:
            with suppress(InputError):
                box = self._box(scan := self._unpainted[name](), None, network)
                if not is_lost(start := self._start_on(name, scan, box, settings)):
                    found = network.predict(scan, settings, box).segmentation
                    if 1 - agreement(found, start.segmentation) > HARMLESS + SLACK * corrected:
                        return False
        self._witnesses = witnesses
        return True

    def keeps_up(
        self, network: Snapshot, shown: Snapshot, cases: Mapping[str, PaintedCase], settings: ProjectSettings
    ) -> bool:
        """Whether it still has what made it take over, and what the shown one knew of the accepted masks."""
        witnesses = [name for name in self._witnesses if name in cases]
        if witnesses and sum(self._verdict(network, n, cases[n], settings).gain for n in witnesses) <= 0:
            return False
        accepted = [case for case in cases.values() if not case.unlabelled]
        if accepted != self._accepted or len(accepted) in (0, len(cases)):
            self._accepted, self._floor = accepted, None
            return True
        if self._floor is None:
            self._floor = self._on_accepted(shown, settings)
        return self._on_accepted(network, settings) >= self._floor - TOLERATED_LOSS

    def is_sound(
        self, network: Snapshot, cases: Mapping[str, PaintedCase], settings: ProjectSettings
    ) -> bool:
        """Whether a first network is near enough to the accepted masks, if there are any, to be of help."""
        self._accepted = [case for case in cases.values() if not case.unlabelled]
        return not self._accepted or self._on_accepted(network, settings) > 0.5

    def _on_accepted(self, model: Snapshot, settings: ProjectSettings) -> float:
        scores = []
        for case in self._accepted[:: math.ceil(len(self._accepted) / JUDGED_CASES)]:
            found = model.predict(case.scan, settings, box := self._box(case.scan, case, model)).segmentation
            scores.append(_dice(found.labels, case.mask.labels[box]))
        return float(np.mean(scores))

    def _verdict(self, network: Snapshot, name: str, case: PaintedCase, settings: ProjectSettings) -> Verdict:
        box = self._box(case.scan, case, network)
        start = self._start_on(name, case.scan, box, settings)
        before, said = start.segmentation, case.labels_in(box)
        labels, objects = np.where(said == UNLABELLED, before.labels, said), None
        if not labels.any():  # a model that finds nothing would win
            return Verdict(0, 0, False)
        if case.told_apart is not None or before.has_objects:
            known = (
                None
                if case.told_apart is None
                else (case.mask.objects * case.told_apart)[box].astype(np.int32)
            )
            objects = numbered(labels, before.objects, known, None)
        wanted = Segmentation.from_labels(before.grid, before.classes, labels, objects)
        found = network.predict(case.scan, settings, box).segmentation
        if (is_weeded := is_refuted(start, said)) or (is_lost(start) and case.adds_foreground):
            is_reviewed = (said != UNLABELLED) | (is_weeded & (labels > 0))
            weights = np.where(is_reviewed, 1, LOST_WEIGHT * case.adds_foreground)
            had, has = (_dice(each.labels, labels, weights) for each in (before, found))
        else:
            had, has = agreement(before, wanted), agreement(found, wanted)
        is_enough = (
            not case.unlabelled or ndimage.label(said != UNLABELLED)[1] >= FEWEST_CORRECTIONS or had < 0.5
        )
        return Verdict(has - had, 0 if is_lost(start) else 1 - had, is_enough)

    def _start_on(self, name: str, scan: Scan, box: Box, settings: ProjectSettings) -> Prediction:
        assert self._start
        key = name, repr(box), settings.removed_ids
        found = self._of_start.pop(key, None) or self._start.predict(scan, settings, box)
        self._of_start = dict(list(self._of_start.items())[-2 * (JUDGED_CASES + UNTOUCHED_SCANS) :]) | {
            key: found
        }
        return found

    @staticmethod
    def _box(scan: Scan, case: PaintedCase | None, model: Snapshot) -> Box:
        """Of a large volume, the slice with the most labels."""
        if not scan.is_volume or math.prod(scan.shape) <= JUDGED_VOXELS:
            return ()
        axis = depth_axis(scan, model.predictor.model.preprocessing)
        if case is None:
            return slice_box(scan.shape, axis, scan.shape[axis] // 2)
        said = case.mask.labels if case.mask.unlabelled is None else ~case.mask.unlabelled
        return slice_box(scan.shape, axis, int(np.count_nonzero(said, tuple({0, 1, 2} - {axis})).argmax()))


def is_lost(prediction: Prediction) -> bool:
    return prediction.doubt > LOST or not prediction.segmentation.labels.any()


def is_refuted(prediction: Prediction, said: np.ndarray) -> bool:
    """Whether a person has deleted much of a lost model's mask. What they kept is right, but not all."""
    found = prediction.labels > 0
    return is_lost(prediction) and bool(np.sum(said[found] == 0) > REFUTED * found.sum())


def agreement(found: Segmentation, wanted: Segmentation) -> float:
    """Dice or, where objects are told apart, its mean with their F1."""
    dice = _dice(found.labels, wanted.labels)
    if not wanted.has_objects:
        return dice
    f1 = match_objects(found.numbered().layers, wanted.layers).counts().f1
    return (dice + (1 if f1 is None else f1)) / 2


def _dice(found: np.ndarray, wanted: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The mean over the classes that either holds."""
    sizes = [
        np.bincount(each.ravel(), None if weights is None else weights.ravel(), UNLABELLED)[1:]
        for each in (found * (found == wanted), found, wanted)
    ]
    is_held = (both := sizes[1] + sizes[2]) > 0
    return float(np.mean(2 * sizes[0][is_held] / both[is_held])) if is_held.any() else 1.0
