"""What validation cases decide: thresholds, a temperature, and whether small components are removed."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.special import expit, log_softmax, stdtrit

from nestseg.inference.postprocessing import classify, remove_small_components
from nestseg.labels import UNLABELLED
from nestseg.model.description import Finish, ModelDescription
from nestseg.training.cases import PreparedCase
from nestseg.training.validation import drawn_logits, working_scores

ENOUGH_CASES, LEAST_TUNING_CASES = 10, 4
OFFSET_STEP, OFFSET_STEPS = 0.4, 4
OFFSETS = OFFSET_STEP * np.arange(-OFFSET_STEPS, OFFSET_STEPS + 1)
MOST_TUNED_CLASSES = 4
TEMPERATURES = 2 ** np.linspace(-1, 2, 13)
CALIBRATION_VALUES = 400_000
PRIOR_CASES = 24
CRUMB_RULE = Finish(smallest_share=0.01)
REMOVAL_RULES = (Finish(single_object=True), Finish(smallest_share=0.1), CRUMB_RULE)
SLENDER = 3
"""A vessel tree spans over this many times the side of a square or cube of its bulk. An organ does not."""
OBJECT_RULES = (
    # The background's offset, the core threshold, the speck share, and whether there are edge cores.
    (0.0, 0.4, 0.25, False),
    (0.0, 0.55, 0.1, False),
    (0.0, 0.4, 0.02, False),
    (0.0, 0.55, 0.02, True),
    (0.0, 0.4, 0.02, True),
    (0.8, 0.5, 0.1, False),
    (0.8, 0.4, 0.1, False),
    (0.8, 0.3, 0.25, False),
    (1.6, 0.3, 0.25, False),
)
LEAST_OBJECT_GAIN = 0.01
"""A smaller gain in object F1 is a few objects, and says more about the cases than about a rule."""
MOST_SEPARATED_VOXELS = 2**22
"""Each rule costs a watershed, so beyond this the rules are compared on the middle of each case."""


class Evidence(NamedTuple):
    """How one case fares under each choice. The last axis is that of `working_scores`."""

    scores: np.ndarray
    scores_by_rule: np.ndarray
    dice_by_offset: np.ndarray
    """Each class's, when it alone is moved."""
    likelihoods: np.ndarray
    """For each temperature."""
    is_outlined: bool
    """Strokes keep away from edges, so they cannot tell where a threshold belongs."""


def safe_rules(cases: Sequence[PreparedCase], description: ModelDescription) -> list[Finish]:
    """The model's own postprocessing, and then the others that would not harm the training masks."""
    if any(case.labelled_spots is not None for case in cases):
        return [description.finish]
    if description.target.finds_objects:
        others = (0.0,) * (len(description.classes) - 1)
        return [description.finish] + [
            Finish(offsets=(offset, *others), core_threshold=threshold, speck_share=share, edge_cores=edges)
            for offset, threshold, share, edges in OBJECT_RULES
        ]
    masks = [layer for case in cases[:: max(len(cases) // PRIOR_CASES, 1)] for layer in case.encoded]
    # One gap in a predicted vessel cuts off a whole branch, and a few validation cases may not show that.
    rules = [CRUMB_RULE] if _are_slender(masks) else REMOVAL_RULES
    return [
        description.finish,
        *(rule for rule in rules if all(_spares_real_objects(rule, mask) for mask in masks)),
    ]


def gather_evidence(
    planes: Iterable[np.ndarray],
    case: PreparedCase,
    model: ModelDescription,
    rules: Sequence[Finish],
    cases: int,
) -> Evidence:
    """In one pass over the logits, none of which is kept. `cases` share the sample for the temperature."""
    target = model.target
    truth = target.places_in(case.encoded)
    places, certainty = np.empty((2, *truth.shape), np.uint8)
    centres = np.empty((len(truth) * target.finds_objects, *truth.shape[1:]), np.uint8)
    # Dice would choose thresholds that join objects.
    is_tuned = target.classes - 1 <= MOST_TUNED_CLASSES and not target.finds_objects
    counts = np.zeros(((target.classes - 1) * is_tuned, 2, len(OFFSETS) + 1), np.int64)
    random, likelihoods = np.random.default_rng(0), []
    sampled = CALIBRATION_VALUES // (cases * truth.shape[1] * target.classes) + 1
    for index, plane in enumerate(planes):
        centres[:, index] = target.centres(plane)
        for at, logits in enumerate(drawn_logits(plane, target, case)):
            places[at, index], certain, chances = classify(logits, target)
            # An object is sure where it is not background, whichever class it has.
            certainty[at, index] = 255 * (1 - chances[0]) if target.finds_objects else certain
            logits, true = logits.reshape(len(logits), -1), truth[at, index].ravel()
            if true.max() == UNLABELLED:
                logits, true = logits[:, true != UNLABELLED], true[true != UNLABELLED]
            for place, tuned in enumerate(target.layers[at][1:] * is_tuned, 1):
                counts[tuned - 1] += _first_winning_offsets(logits, true, place)
            if len(true):
                voxels = random.integers(len(true), size=sampled)
                scaled = log_softmax(logits[:, voxels] / TEMPERATURES[:, None, None].astype(np.float32), 1)
                likelihoods.append(scaled[:, true[voxels], np.arange(sampled)].mean(1))

    share = min(MOST_SEPARATED_VOXELS / (cases * case.labels.size), 1) if target.finds_objects else 1
    margins = (int(side * (1 - share**0.5) / 2) for side in case.labels.shape[1:])
    middle = (..., *(slice(margin, -margin or None) for margin in margins))
    judged = case._replace(
        labels=case.labels[middle], objects=None if case.objects is None else case.objects[middle]
    )

    def scores_after(rule: Finish) -> np.ndarray:
        for kept, certain in zip(layers := places[middle].copy(), certainty[middle], strict=True):
            remove_small_components(kept, certain, rule)
            if any(rule.offsets):
                kept *= certain > 255 * expit(rule.offsets[0])
        return working_scores(layers, centres[middle], judged, model, rule)

    false, found = counts.cumsum(2).transpose(1, 2, 0)
    with np.errstate(invalid="ignore"):
        by_offset = (2 * found / (found + false + found[-1]))[:-1]
    by_rule = np.array([scores_after(rule) for rule in rules])
    is_outlined = all(np.mean(plane == UNLABELLED) < 0.5 for plane in truth[0] if plane.min() != UNLABELLED)
    likelihood = np.mean(likelihoods or [np.zeros(len(TEMPERATURES))], 0)
    return Evidence(by_rule[0], by_rule, by_offset, likelihood, is_outlined)


def choose_finish(evidence: Sequence[Evidence], rules: Sequence[Finish]) -> Finish:
    """The first of the `rules` stands unless another scores higher."""
    if not (evidence := [each for each in evidence if each.is_outlined]):
        return rules[0]
    scores, by_rule, by_offset, likelihoods, _ = map(np.array, zip(*evidence, strict=True))
    gains = [_gains(by_rule[:, at], scores).mean() for at in range(1, len(rules))]
    # For classes, the training masks have vouched for the rules, so any gain will do.
    removal = rules[int(np.argmax([LEAST_OBJECT_GAIN if rules[0].speck_share else 0, *gains]))]
    offsets = np.zeros(by_offset.shape[2] + 1) if by_offset.shape[2] else np.array(removal.offsets)
    # A threshold that suits two or three cases is as likely to harm the next one.
    for column in range(by_offset.shape[2] if len(evidence) >= LEAST_TUNING_CASES else 0):
        scores, at = by_offset[:, :, column, None], OFFSET_STEPS
        for direction in (1, -1):
            while 0 < at < len(OFFSETS) - 1 and _is_clear(_gains(scores[:, at + direction], scores[:, at])):
                at += direction
        offsets[column + 1] = OFFSETS[at]
    temperature = round(float(TEMPERATURES[likelihoods.sum(0).argmax()]), 3) if likelihoods.any() else 1.0
    return removal.model_copy(
        update={"offsets": tuple(offsets.round(2).tolist()), "temperature": temperature}
    )


def improves(new: np.ndarray, old: np.ndarray) -> bool:
    """Whether rows of `working_scores` are better. With few cases the gain must pass a t-test."""
    gains = _gains(new, old)
    return bool(gains.mean() > 0) if len(gains) >= ENOUGH_CASES else _is_clear(gains)


def _is_clear(gains: np.ndarray) -> bool:
    return len(gains) > 1 and bool(
        gains.mean() > stdtrit(len(gains) - 1, 0.9) * gains.std(ddof=1) / np.sqrt(len(gains))
    )


def _gains(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    return (np.nan_to_num(new, nan=1) - np.nan_to_num(old, nan=1)).mean(1)  # NaN is rightly empty


def _first_winning_offsets(logits: np.ndarray, truth: np.ndarray, index: int) -> np.ndarray:
    """For the voxels outside and inside a class, how many it first wins at each offset, or at none."""
    lag = np.delete(logits, index, 0).max(0) - logits[index]
    first = (np.floor(lag / OFFSET_STEP) + 1 + OFFSET_STEPS).clip(0, len(OFFSETS)).astype(np.intp)
    bins = len(OFFSETS) + 1
    return np.bincount(first + bins * (truth == index), minlength=2 * bins).reshape(2, bins)


def _are_slender(masks: Sequence[np.ndarray]) -> bool:
    ratios = []
    for mask in masks:
        for box in ndimage.find_objects((mask > 0).view(np.uint8)):
            side = np.count_nonzero(mask[box]) ** (1 / 2 if len(mask) == 1 else 1 / 3)
            ratios.append(max(mask[box].shape) / side)
    return bool(ratios and np.median(ratios) > SLENDER)


def _spares_real_objects(rule: Finish, mask: np.ndarray) -> bool:
    remove_small_components(kept := mask.copy(), np.zeros_like(mask), rule)
    # Class by class, so that small lesions cannot hide behind a large organ.
    lost = zip(*np.unique(mask[kept != mask], return_counts=True), strict=True)
    return all(count <= 0.01 * np.count_nonzero(mask == index) for index, count in lost)
