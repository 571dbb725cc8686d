import numpy as np
import pytest
from metrics.arrays import PERFECT, score_arrays
from scipy import ndimage

from nestseg.labels import UNLABELLED, MaskClass
from nestseg.metrics.case import METRICS
from nestseg.metrics.overlap import dice_per_class, mean_dice
from nestseg.metrics.summary import VOXEL_SCORES, summarise
from nestseg.report.evaluation import scoring_methods
from nestseg.report.headlines import headlines

CLASSES = [MaskClass(value=value) for value in range(3)]


def ball(shape, radius, shift=0):
    squares = sum(
        (axis - side // 2 - shift) ** 2 for axis, side in zip(np.indices(shape), shape, strict=True)
    )
    return (squares <= radius**2).astype(np.uint8)


@pytest.mark.parametrize("seed", range(6))
def test_no_score_depends_on_what_is_predicted_in_unlabelled_voxels(seed):
    random, shape = np.random.default_rng(seed), [(40, 44), (18, 20, 16)][seed % 2]
    reference, predicted = (ball(shape, 7, shift) + ball(shape, 3, shift) for shift in (0, 1))
    hidden = ndimage.gaussian_filter(random.normal(size=shape), 2) > 0.03
    reference[hidden] = UNLABELLED
    other = np.where(hidden, random.choice([0, 1, 2, UNLABELLED], shape), predicted).astype(np.uint8)
    first, second = (score_arrays("x", mask, reference, 3).classes for mask in (predicted, other))
    assert first == second
    assert list(first[0].metrics) == list(METRICS)
    assert sum(first[0].counts) == np.count_nonzero(~hidden)


def test_an_organ_outlined_in_every_fifth_slice_is_one_object_with_no_faces_between():
    organ = ball((24, 24, 24), 9)
    reference = np.where(np.arange(24) % 5 == 0, organ, UNLABELLED).astype(np.uint8)
    perfect, shifted = (score_arrays("x", m, reference, 2).classes[0] for m in (organ, np.roll(organ, 4, 0)))
    assert perfect.metrics == PERFECT
    assert perfect.lesions["all"].reference == 1
    assert shifted.metrics["hd95"] == pytest.approx(4, abs=0.5)


def test_strokes_give_no_scores_of_outlines_and_the_headline_says_what_was_scored():
    reference = np.full((40, 40), UNLABELLED, np.uint8)
    reference[20, 17:23], reference[[2, 37], 2:38] = 1, 0
    evaluation = summarise([score_arrays("x", ball((40, 40), 12), reference, 2)], CLASSES[:2])
    assert evaluation.cases[0].classes[0].metrics == dict.fromkeys(VOXEL_SCORES, 1)
    assert "in labelled pixels only" in headlines(evaluation.to_json())[0]
    assert "95.1% of the pixels are unlabelled" in evaluation.notes[0]
    assert "HD95" not in scoring_methods(evaluation)


def test_a_structure_that_nobody_drew_is_no_false_alarm():
    organ = ball((32, 32), 12)
    both = organ + ball((32, 32), 4)
    cases = [score_arrays("a", both, both, 3), score_arrays("b", both, organ, 3, undrawn={2})]
    inner = summarise(cases, CLASSES).to_json()["classes"]["2"]
    assert (inner["dice"]["mean"], inner["pooled_dice"], inner["cases"], inner["unlabelled"]) == (1, 1, 1, 1)
    assert inner["lesions"]["all"]["predicted"] == 1
    assert np.isnan(dice_per_class(both, organ, 3, undrawn={2})[1])


def test_a_reference_without_any_label_is_left_out():
    blank = np.full((8, 8), UNLABELLED, np.uint8)
    assert score_arrays("x", ball((8, 8), 2), blank, 2).classes[0].empty == "unlabelled"


def test_the_curve_and_the_table_have_one_mean_dice():
    organ, blank = ball((32, 32), 8), np.zeros((32, 32), np.uint8)
    pairs = [(organ, organ), (blank, blank), (2 * organ, blank), (ball((32, 32), 6), organ)]
    table = summarise([score_arrays(str(n), *pair, 3) for n, pair in enumerate(pairs)], CLASSES)
    assert mean_dice(np.array([dice_per_class(*pair, 3) for pair in pairs])) == pytest.approx(table.mean_dice)
