"""What the validation cases decide."""

import numpy as np
from scipy import ndimage
from scipy.special import logit

from nestseg.inference.postprocessing import remove_small_components
from nestseg.labels import MaskClass, Segmentation
from nestseg.model.description import Finish, ModelDescription, Preprocessing, Tiling
from nestseg.model.preprocessing import plain_grid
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


def prepared(labels):
    return PreparedCase(None, labels, labels[None], None, {}, None)


def finish_for(logits, truth, trained_on):
    rules = safe_rules([prepared(trained_on)], MODEL)
    evidence = gather_evidence(np.stack([0 * logits, logits], 1), prepared(truth), MODEL, rules, 12)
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
        return gather_evidence(np.stack([0 * logits, logits], 1), prepared(SQUARE), MODEL, [Finish()], 12)

    too_large, too_small = evidence(1), evidence(-1)
    assert choose_finish([too_large] * 4, [Finish()]).offsets[1] < 0
    assert choose_finish([too_large] * 3, [Finish()]).offsets[1] == 0
    assert choose_finish([too_large, too_small] * 6, [Finish()]).offsets[1] == 0


def test_the_core_threshold_is_chosen_by_object_f1_which_dice_cannot_see():
    model = MODEL.model_copy(
        update={"separates_objects": True, "finish": Finish(speck_share=0.1, core_threshold=0.4)}
    )
    objects = np.int32(SQUARE * (1 + (np.arange(40) > 11)))
    centres = model.target.encode(
        Segmentation.from_labels(plain_grid(SQUARE.shape), model.classes, SQUARE, objects)
    )
    case = PreparedCase(None, SQUARE, centres, objects[None], {}, None)
    # The valley between the two lies at 0.5, so the usual threshold joins them.
    blurred = logit(0.5 + 0.4 * centres[1] / 255)
    rules = safe_rules([case], model)
    evidence = gather_evidence(np.stack([0 * blurred, 8.0 * SQUARE - 4, blurred], 1), case, model, rules, 1)
    assert evidence.scores[0] < 0.7
    assert evidence.scores_by_rule.max() == 1
    assert choose_finish([evidence], rules).core_threshold == 0.55
