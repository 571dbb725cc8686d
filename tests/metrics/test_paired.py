import numpy as np
import pytest

from nestseg.metrics.paired import holm, paired_tests


def test_holm_scales_by_rank_and_never_reorders():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_a_small_steady_gain_is_found_among_very_different_cases():
    rng = np.random.default_rng(0)
    base = rng.uniform(0.3, 0.9, 15)
    gain, _, tie = paired_tests({"better": base + rng.uniform(0.005, 0.02, 15), "plain": base, "twin": base})
    assert (gain.first, gain.second) == ("better", "plain")
    assert (gain.p, gain.p_holm) == pytest.approx((2 / 2**15, 6 / 2**15))
    assert 0.005 < gain.difference.mean < 0.02
    assert (tie.p_holm, tie.difference.mean) == (1, 0)


def test_a_false_alarm_on_an_empty_case_counts_against_its_method():
    (test,) = paired_tests({"quiet": [0.8, None, None], "noisy": [0.8, 0, None]})
    assert (test.cases, test.difference.mean) == (2, 0.5)
