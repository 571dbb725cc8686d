"""The real network, from scratch, on a clock that counts steps."""

import itertools

import numpy as np
import pytest
import torch
from training.synthetic_cases import ball, dice, discs

import nestseg
from nestseg import InputError, Scan
from nestseg.inference.predictor import Predictor, predict_scan
from nestseg.networks.device import Device
from nestseg.networks.probe import TOKENS, LinearProbe
from nestseg.painting import learning, planning
from nestseg.painting.learning import Learning
from nestseg.training.cases import CaseStore
from nestseg.training.probing import ProbeFitter

IMAGES, MASKS = discs(3, side=32)
SMALL = {"encoder": None, "width": 8, "depth": 1, "batch": 2, "learning_rate": 0.02, "warmup": 5}


@pytest.fixture(autouse=True)
def small_and_timeless(monkeypatch):
    monkeypatch.setattr(planning, "ALWAYS", planning.ALWAYS | SMALL)
    monkeypatch.setattr(learning, "monotonic", itertools.count().__next__)


def stroked(mask, index=1):
    painted, (row, column) = np.full(mask.shape, 255, np.uint8), np.argwhere(mask).mean(0).astype(int)
    painted[row - 1 : row + 1, column - 4 : column + 4], painted[1:3, 4:28] = index, 0
    return painted


def mask_of(model, image):
    return predict_scan([model], Scan(image)).labels


def test_it_learns_from_strokes_keeps_that_for_a_new_class_and_goes_on_after_a_restart(tmp_path):
    first = Learning(tmp_path, ["bright"], [])
    assert first.is_settled
    assert first.model() is None
    first.set_case("a", Scan(IMAGES[0]), stroked(MASKS[0]))
    first.learn(80)
    snapshot = first.model()
    before = mask_of(snapshot, IMAGES[2])
    assert dice(before, MASKS[2]) > 0.7
    first.save()
    assert np.array_equal(nestseg.load(tmp_path).predict(IMAGES[2]), before)

    second = Learning(tmp_path, ["bright", "dark"], [])
    second.set_case("a", Scan(IMAGES[0]), stroked(MASKS[0]))
    second.set_case("b", Scan(-IMAGES[1]), stroked(MASKS[1], 2))
    second.learn(1)
    assert dice(mask_of(second.model(), IMAGES[2]) == 1, MASKS[2]) > 0.6
    second.learn(100)
    assert dice(mask_of(second.model(), -IMAGES[2]) == 2, MASKS[2]) > 0.6
    first.learn(5)
    assert np.array_equal(mask_of(snapshot, IMAGES[2]), before)
    with pytest.raises(InputError, match="is a volume"):
        second.set_case("c", Scan(np.zeros((8, 8, 8)), np.eye(4)), np.zeros((8, 8, 8), np.uint8))


def test_a_stroke_on_the_background_does_not_wipe_a_starting_model_s_mask(tmp_path, monkeypatch):
    monkeypatch.setattr(learning, "CATCHING_UP_STEPS", 40)
    earlier = Learning(tmp_path, ["bright"], [])
    earlier.set_case("a", Scan(IMAGES[0]), MASKS[0])
    earlier.learn(1)
    start = Predictor(earlier.model().model, lambda images: 5 * np.concatenate([1 + 0 * images, images], 1))

    def unreadable():
        raise InputError("file", "is cut", "Copy it")

    later = Learning(tmp_path, ["bright"], [unreadable, lambda: Scan(IMAGES[1])], start=start)
    later.set_case("a", Scan(IMAGES[0]), np.where(stroked(MASKS[0]) == 0, 0, 255).astype(np.uint8))
    later.learn(10)
    assert later.model() is None
    later.learn(100)
    assert dice(mask_of(later.model(), IMAGES[2]), MASKS[2]) > 0.7


def test_the_probe_learns_which_region_is_meant_from_frozen_features(tmp_path):
    earlier = Learning(tmp_path, ["bright"], [])
    earlier.set_case("a", Scan(IMAGES[0]), MASKS[0])
    earlier.learn(1)
    store, probe = CaseStore(earlier.model().model), LinearProbe(2)
    probe.embedding.normal_(generator=torch.Generator().manual_seed(0))
    probe.norm[0] = 1
    store.put("a", Scan(IMAGES[0]), stroked(MASKS[0]))
    ProbeFitter(probe, Device.select("cpu", "float32"), flips=(0, 1)).fit(store)
    other = ball((2 * TOKENS,) * 2, (10, 22), 7)
    assert dice(probe(torch.tensor(3.0 * other - 0.4).float()[None, None])[0].argmax(0), other) > 0.7


def test_samples_are_inverted_only_for_a_folder_of_dark_and_bright_grounds():
    fluorescent, mottled = Scan(200 * MASKS[0]), Scan(np.random.default_rng(0).random((32, 32)))
    assert planning.Grounds([lambda: Scan(255 - fluorescent.array)]).are_mixed([fluorescent])
    assert not planning.Grounds([lambda: mottled, lambda: Scan(0 * MASKS[0])]).are_mixed([fluorescent])
