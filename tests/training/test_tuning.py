"""What the validation cases decide."""

import numpy as np
from scipy import ndimage

from nestseg.inference.postprocessing import remove_small_components
from nestseg.labels import MaskClass
from nestseg.model.description import ModelDescription, Preprocessing, Tiling
from nestseg.training.cases import PreparedCase
from nestseg.training.tuning import choose_finish, gather_evidence, improves, safe_rules

MODEL = ModelDescription(
    network="unet",
    settings={},
    classes=[MaskClass(value=0), MaskClass(value=1)],
    preprocessing=Preprocessing(volume=False, channels=1, windows=[None]),
    tiling=Tiling(size=(64, 64), multiple=(1, 1)),
)
SQUARE, SPECK = np.zeros((2, 1, 40, 40), np.uint8)
SQUARE[0, 5:20, 5:20], SPECK[0, 30:34, 30:34] = 1, 1


def finish_for(logits, truth, trained_on):
    rules = safe_rules([PreparedCase(None, trained_on, {}, None)], MODEL)
    evidence = gather_evidence(np.stack([0 * logits, logits], 1), truth, 2, rules, 12)
    return choose_finish([evidence] * 12, rules)


def test_a_rule_that_gains_nothing_is_not_adopted():
    finish = finish_for(8.0 * SQUARE - 4, SQUARE, trained_on=SQUARE)
    assert (finish.single_object, finish.smallest_share, finish.offsets) == (False, 0, (0, 0))


def test_specks_are_removed_only_where_no_training_mask_has_such_pieces():
    with_speck = 8.0 * SQUARE + 4.5 * SPECK - 4
    assert finish_for(with_speck, SQUARE, trained_on=SQUARE).single_object
    careful = finish_for(with_speck, SQUARE, trained_on=SQUARE + SPECK)
    assert not careful.single_object
    assert careful.smallest_share < SPECK.sum() / SQUARE.sum()


def test_a_vessel_keeps_a_branch_that_a_gap_cuts_off_though_validation_showed_no_gap():
    vessel = np.zeros_like(SQUARE)
    vessel[0, 5:7, 1:39], vessel[0, 5:25, 10:12] = 1, 1
    finish = finish_for(8.0 * vessel + 4.5 * SPECK - 4, vessel, trained_on=vessel)
    broken = vessel.copy()
    broken[0, 21] = 0
    kept = broken.copy()
    remove_small_components(kept, np.zeros_like(kept), finish)
    assert np.array_equal(kept, broken)


def test_the_threshold_moves_against_a_model_that_draws_too_large():
    too_large = 4.0 * ndimage.gaussian_filter(SQUARE.astype(float), (0, 2, 2)) - 1
    assert finish_for(too_large, SQUARE, SQUARE).offsets[1] < 0


def test_with_few_cases_one_lucky_case_decides_nothing():
    assert not improves(np.c_[[0.9, 0.69, 0.7]], np.c_[[0.7, 0.7, 0.7]])
    assert improves(np.c_[[0.72, 0.73, 0.72]], np.c_[[0.7, 0.7, 0.7]])


def test_a_threshold_needs_four_cases_and_a_gain_that_holds_over_them():
    def evidence(bias):
        logits = 4.0 * ndimage.gaussian_filter(SQUARE.astype(float), (0, 2, 2)) - 2 + bias
        return gather_evidence(np.stack([0 * logits, logits], 1), SQUARE, 2, [], 12)

    too_large, too_small = evidence(1), evidence(-1)
    assert choose_finish([too_large] * 4, []).offsets[1] < 0
    assert choose_finish([too_large] * 3, []).offsets[1] == 0
    assert choose_finish([too_large, too_small] * 6, []).offsets[1] == 0
