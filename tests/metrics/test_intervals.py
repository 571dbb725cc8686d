from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from nestseg.metrics.intervals import LEAST_PATIENTS, estimate_mean
from nestseg.scoring import DiceScores


@pytest.mark.parametrize("name", ["skewed", "rare_failures", "many_slices", "large_patients_score_worse"])
def test_intervals_cover_nine_in_ten_from_the_fewest_patients_on(name, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    simulation = import_module("intervals")
    results = list(simulation.coverage(getattr(simulation, name), [LEAST_PATIENTS, 4, 5, 8, 20], trials=150))
    assert min(share for share, _ in results) >= 0.9
    assert results[-1][1] < 0.3  # they do not cover by spanning everything


def test_too_few_patients_get_no_interval_however_many_their_slices():
    assert estimate_mean([0.5] * 50 + [1.0] * 50, "a" * 50 + "b" * 50) == (0.75, None, None)


def test_more_slices_of_the_same_patients_add_no_certainty_and_order_does_not_matter():
    scores = [0.95, 0.85, 0.7, 0.9]
    assert estimate_mean(scores[::-1] * 20, "abcd" * 20) == pytest.approx(estimate_mean(scores, "abcd"))


def test_many_patients_give_the_usual_interval():
    scores = np.random.default_rng(0).beta(3, 2, 600)
    usual = stats.ttest_1samp(scores, 0).confidence_interval()
    assert estimate_mean(scores, range(600))[1:] == pytest.approx(tuple(usual), abs=0.002)


def test_scores_of_zero_or_one_give_the_mid_p_interval():
    _, low, high = estimate_mean([1] * 15 + [0] * 5, range(20))
    tails = [stats.binom.cdf(14, 20, end) + stats.binom.pmf(15, 20, end) / 2 for end in (low, high)]
    assert tails == pytest.approx([0.975, 0.025], abs=0.008)


def most_lost(losses, groups=None):
    whole, groups = np.full((len(losses), 1), 0.9), groups or range(len(losses))
    return DiceScores(whole - np.c_[losses], groups).most_lost(DiceScores(whole, groups))


@pytest.mark.parametrize("patients", [2, 3, 5, 20])
def test_a_loss_of_twice_the_margin_is_seldom_taken_to_be_within_it(patients):
    samples = np.random.default_rng(0).exponential(0.02, (300, patients))
    assert np.mean([most_lost(losses) <= 0.01 for losses in samples]) <= 0.05


def test_a_negligible_loss_is_within_the_margin_unless_it_rests_on_two_patients():
    losses = np.random.default_rng(0).normal(0.001, 0.003, 12)
    assert most_lost(losses) < 0.01
    assert most_lost(losses, [0, 1] * 6) == np.inf
