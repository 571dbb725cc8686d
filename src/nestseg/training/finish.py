"""What the validation cases decide at the end: the weights, the thresholds and the removal of strays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.special import log_softmax

from nestseg.inference.postprocessing import remove_strays
from nestseg.model.description import Finish
from nestseg.training.checkpoint import Weights
from nestseg.training.loop import Training
from nestseg.training.prepared import Prepared
from nestseg.training.validation import Validator, improves

OFFSET_STEP = 0.4
MOST_OFFSET_STEPS = 4
MOST_TUNED_CLASSES = 4
TEMPERATURES = 2 ** np.linspace(-1, 2, 13)
CALIBRATION_VOXELS = 200_000
PRIOR_CASES = 24
CRUMB_RULE = {"smallest_share": 0.01}
REMOVAL_RULES = ({"single_object": True}, {"smallest_share": 0.1}, CRUMB_RULE)
SLENDER = 3
"""A vessel tree spans over this many times the side of a square or cube of its bulk. An organ does not."""


class Outcome(NamedTuple):
    name: str
    weights: Weights
    logits: list[np.ndarray]
    dice: np.ndarray


def choose_weights(training: Training) -> Outcome:
    """The last weights, unless their average or those of an earlier check do better."""
    validator, progress = training.validator, training.progress

    def tried(name: str, weights: Weights) -> Outcome:
        training.learner.network.load_state_dict(weights)
        logits = validator.logits()
        return Outcome(name, weights, logits, validator.dice(logits))

    chosen = tried("last", training.weights())
    progress.history.dice.append((progress.step, round(float(chosen.dice.mean()), 5)))
    if training.learner.plan.tune_finish and progress.averaged > 1:
        averaged = tried("averaged", training.kept["averaged"])
        chosen = averaged if improves(averaged.dice, chosen.dice) else chosen
    if progress.best_dice and improves(np.array(progress.best_dice), chosen.dice):
        chosen = tried("best earlier", training.kept["best"])
    return chosen


def choose_finish(validator: Validator, outcome: Outcome, training_cases: Sequence[Prepared]) -> Finish:
    classes = len(validator.model.classes)
    finish = Finish(offsets=(0.0,) * classes, temperature=_temperature(validator, outcome.logits))
    dice = outcome.dice
    masks = [case.labels for case in training_cases[:: max(len(training_cases) // PRIOR_CASES, 1)]]
    # Pieces are only ever removed where the training masks show that no real object would be lost.
    # One gap in a predicted vessel cuts off a whole branch, and a few validation cases may not show that.
    for rule in [CRUMB_RULE] if _are_slender(masks) else REMOVAL_RULES:
        candidate = finish.model_copy(update=rule)
        if not validator.model.separates_objects and _spares_real_objects(candidate, masks):
            scores = validator.dice(outcome.logits, candidate)
            if scores.mean() >= dice.mean():
                finish, dice = candidate, scores
                break
    # Thresholds are searched without the removal, which would cost more than the search itself.
    offsets, dice = np.zeros(classes), outcome.dice
    for index in range(1, classes if classes - 1 <= MOST_TUNED_CLASSES else 0):
        for direction in (OFFSET_STEP, -OFFSET_STEP):
            for _ in range(MOST_OFFSET_STEPS):
                moved = offsets + direction * (np.arange(classes) == index)
                scores = validator.dice(outcome.logits, Finish(offsets=moved.tolist()))
                if not improves(scores, dice):
                    break
                offsets, dice = moved, scores
            if offsets[index]:
                break
    return finish.model_copy(update={"offsets": tuple(offsets.round(2).tolist())})


def _are_slender(masks: Sequence[np.ndarray]) -> bool:
    ratios = []
    for mask in masks:
        for box in ndimage.find_objects((mask > 0).view(np.uint8)):
            side = np.count_nonzero(mask[box]) ** (1 / 2 if len(mask) == 1 else 1 / 3)
            ratios.append(max(mask[box].shape) / side)
    return bool(ratios and np.median(ratios) > SLENDER)


def _spares_real_objects(finish: Finish, masks: Sequence[np.ndarray]) -> bool:
    """Whether the rule would take no more than crumbs from the training masks."""
    for mask in masks:
        labels = mask.copy()
        remove_strays(labels, finish)
        # Class by class, so that small lesions cannot hide behind a large organ.
        lost = mask[labels != mask]
        for index, count in zip(*np.unique(lost, return_counts=True), strict=True):
            if count > 0.01 * np.count_nonzero(mask == index):
                return False
    return True


def _temperature(validator: Validator, logits: Sequence[np.ndarray]) -> float:
    """The one that makes the validation labels most likely."""
    random = np.random.default_rng(0)
    samples, truths = [], []
    for case_logits, truth in zip(logits, validator.truths(), strict=True):
        voxels = random.integers(truth.size, size=CALIBRATION_VOXELS // len(logits) + 1)
        samples.append(
            validator.model.target.class_logits(case_logits.reshape(len(case_logits), -1)[:, voxels])
        )
        truths.append(truth.ravel()[voxels])
    sample, labels = np.concatenate(samples, 1), np.concatenate(truths)[None]
    likelihoods = [np.take_along_axis(log_softmax(sample / t, 0), labels, 0).mean() for t in TEMPERATURES]
    return round(float(TEMPERATURES[np.argmax(likelihoods)]), 3)
