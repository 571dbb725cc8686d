"""Whatever rule a model has stored, nothing large or confident is dropped."""

import numpy as np
import pytest
from inference.toy_models import square, toy_file

import nestseg
from nestseg.inference.postprocessing import remove_small_components
from nestseg.model.description import Finish

RULES = [Finish(single_object=True), Finish(smallest_share=0.1)]
SURE, UNSURE = 250, 140


def kept(pieces, finish):
    """Which bars of (class, length, certainty) are left."""
    labels, certainty = np.zeros((2, 1, 2 * len(pieces), 1000), np.uint8)
    for row, (label, length, sure) in enumerate(pieces):
        labels[0, 2 * row, :length], certainty[0, 2 * row, :length] = label, sure
    remove_small_components(labels, certainty, finish)
    return labels[0, ::2].any(1).tolist()


@pytest.mark.parametrize("finish", RULES)
@pytest.mark.parametrize(
    "pieces",
    [
        [(1, 1000, SURE), (1, 999, SURE)],
        [(1, 1000, SURE), (1, 30, SURE)],
        [(1, 1000, SURE), (1, 400, UNSURE)],
        [(1, 1000, SURE), (2, 5, UNSURE)],
        [(1, 1000, UNSURE), (1, 5, SURE)],
        [(1, 1000, SURE)] + [(1, 90, SURE)] * 200,
    ],
    ids=["twins", "small but sure", "unsure but large", "all of its class", "the only sure one", "a crowd"],
)
def test_large_or_confident_pieces_stay(pieces, finish):
    assert all(kept(pieces, finish))


@pytest.mark.parametrize("finish", [*RULES, Finish()])
def test_a_rule_drops_what_is_small_and_unsure_and_no_rule_drops_nothing(finish):
    assert kept([(1, 1000, SURE), (1, 50, UNSURE)], finish) == [True, finish == Finish()]


def test_a_stored_model_of_one_object_keeps_a_second(tmp_path):
    picture = square(side=6) | square(at=(12, 20), side=5)
    model = nestseg.load(toy_file(tmp_path / "m.onnx", finish=Finish(single_object=True)))
    np.testing.assert_array_equal(model.predict(picture) > 0, picture > 0)
