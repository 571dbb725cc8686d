"""Masks of what nobody has painted, for the network to learn from: a starting model's, and then its own."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import numpy as np
from scipy import ndimage

from nestseg.errors import InputError
from nestseg.inference.postprocessing import argmax_labels
from nestseg.inference.predictor import Predictor, predict_scan
from nestseg.inference.sliding_window import logit_planes
from nestseg.labels import UNLABELLED
from nestseg.model.description import ModelDescription
from nestseg.model.inputs import check_kind
from nestseg.model.preprocessing import working_labels
from nestseg.scans import Scan
from nestseg.training.cases import CaseStore, PreparedCase

HINTED_PLANES, HINTED_SIDE = 8, 512
DOUBTED_PIXELS = 12


class Hinter:
    """A queue of cases, so that the work can be spread between steps."""

    def __init__(self, unpainted: Sequence[Callable[[], Scan]]) -> None:
        self._unpainted = {f"\0{at}": read for at, read in enumerate(unpainted)}  # no file has such a name
        self._random = np.random.default_rng(0)
        self.guide: Predictor | None = None
        self.waiting: list[str] = []

    def begin(self, guide: Predictor, painted: Sequence[str]) -> None:
        """A volume has unpainted slices enough of its own."""
        self.guide = guide
        self.waiting = [*([] if guide.model.preprocessing.volume else self._unpainted), *painted]

    def hint_next(self, store: CaseStore, scans: Mapping[str, Scan]) -> None:
        name, guide, recipe = self.waiting.pop(), self.guide, store.description.preprocessing
        assert guide
        with suppress(InputError, KeyError):  # an unpainted image that is unreadable, or a case since removed
            finds_scale, scan = guide.model.preprocessing.object_size, scans.get(name)
            if not scan and (finds_scale or name not in store.by_name):
                check_kind(scan := self._unpainted[name](), recipe)
                store.put(name, scan, np.full(scan.shape, UNLABELLED, np.uint8))
            case = store.by_name[name]
            if scan and finds_scale:
                hints = _from_scan(scan, guide, store.description)
            else:
                hints = self._from_working_image(case, guide, store.description.separates_objects)
            store.hint(name, doubted(hints, case.labels))

    def _from_working_image(self, case: PreparedCase, guide: Predictor, has_rims: bool) -> np.ndarray:
        """For a part of a few planes, so that a case of any size takes a moment."""
        model, hints, (depth, *sides) = guide.model, np.full_like(case.labels, UNLABELLED), case.labels.shape
        painted = np.flatnonzero(case.labels.min((1, 2)) != UNLABELLED)
        planes = [
            *self._random.permutation(painted)[:HINTED_PLANES],
            *self._random.integers(depth, size=HINTED_PLANES),
        ]
        reach = model.preprocessing.neighbours if model.preprocessing.dims == 2 else model.tiling.size[0] // 2
        top, left = (int(self._random.integers(max(side - HINTED_SIDE, 0) + 1)) for side in sides)
        part = slice(top, top + HINTED_SIDE), slice(left, left + HINTED_SIDE)
        for plane in map(int, planes):
            if hints[plane, top, left] == UNLABELLED:
                first = max(plane - reach, 0)
                slab = case.image[:, first : plane + reach + 1, *part]
                for at, logits in enumerate(logit_planes(slab, guide, model), first):
                    if at == plane or model.preprocessing.dims == 3:
                        scores = logits if has_rims else model.target.class_logits(logits)
                        hints[at, *part] = argmax_labels(scores, () if has_rims else model.finish.offsets)
        return hints


def _from_scan(scan: Scan, guide: Predictor, learner: ModelDescription) -> np.ndarray:
    prediction, recipe = predict_scan([guide], scan), learner.preprocessing
    objects = None if prediction.objects is None else working_labels(prediction.objects, scan, recipe)
    return learner.target.encode(working_labels(prediction.labels, scan, recipe), objects)


def doubted(hints: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Without those around a label that contradicts them."""
    kept = hints.copy()
    for plane in np.flatnonzero(labels.min((1, 2)) != UNLABELLED):
        is_corrected = (labels[plane] != UNLABELLED) & (labels[plane] != hints[plane])
        kept[plane][ndimage.maximum_filter(is_corrected, 2 * DOUBTED_PIXELS + 1)] = UNLABELLED
    return kept
