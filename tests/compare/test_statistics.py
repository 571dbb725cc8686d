import csv

import numpy as np
import pytest

from nestseg.metrics.case import CaseScores, ClassScores
from nestseg.metrics.comparison import Comparison, RunResult
from nestseg.metrics.intervals import Estimate, estimate_mean
from nestseg.metrics.overlap import Counts
from nestseg.metrics.tolerances import Tolerances
from nestseg.report.comparison import caveats
from nestseg.report.comparison_tables import difference_table
from nestseg.report.latex import as_latex
from nestseg.report.sections import Table
from nestseg.report.table_files import as_markdown, write_table_csv

DICE = np.linspace(0.3, 0.8, 12)


def run(dice, seed=0, patients=None, keys="1"):
    def case(name, d, patient):
        scores = ClassScores(Counts(1, 1, 0, 2), {} if d is None else {"dice": d})
        return CaseScores(str(name), patient, None, (scores,) * len(keys), Tolerances(), 9, 0)

    cases = list(map(case, range(len(dice)), dice, patients or range(len(dice))))
    return RunResult.model_construct(seed=seed, fold=None, keys=list(keys), cases=cases)


def twice(dice, **options):
    return [run(dice, seed, **options) for seed in (0, 1)]


def compared(**runs):
    return Comparison(runs, {key: key for key in next(iter(runs.values()))[0].keys}, "test")


def test_one_run_has_the_mean_and_interval_that_evaluate_gives():
    assert compared(a=[run(DICE)]).score("a", "1") == pytest.approx(estimate_mean(DICE, range(12)))


def test_seeds_and_cases_of_one_patient_add_no_certainty():
    once = compared(a=[run(DICE)], b=[run(DICE + 0.1)])
    seeds = compared(a=twice(DICE), b=twice(DICE + 0.1))
    owners = [*range(12)] * 2
    slices = compared(a=[run([*DICE] * 2, patients=owners)], b=[run([*DICE + 0.1] * 2, patients=owners)])
    for repeated in (seeds, slices):
        assert repeated.score("a", "1") == pytest.approx(once.score("a", "1"))
        assert repeated.differences[0].test.p == pytest.approx(once.differences[0].test.p)


def test_a_false_alarm_in_one_seed_lowers_the_mean():
    quiet, alarmed = run([0.2, None]), run([0.2, 0.0], seed=1)
    comparison = compared(a=[quiet, quiet.model_copy(update={"seed": 1})], b=[quiet, alarmed])
    assert comparison.score("a", "1").mean == pytest.approx(0.2)
    assert comparison.score("b", "1").mean == pytest.approx(0.4 / 3)
    assert comparison.differences[0].test.first == "a"


def test_a_steady_gain_is_significant_and_noise_is_not():
    noise = 0.01 * (-1) ** np.arange(12)
    comparison = compared(a=twice(DICE), noisy=twice(DICE + noise), better=twice(DICE + 0.1))
    real = {(d.test.first, d.test.second): d for d in comparison.differences if d.is_significant}
    assert real.keys() == {("better", "a"), ("better", "noisy")}
    assert real["better", "a"].test.difference.mean == pytest.approx(0.1)
    assert (real["better", "a"].won, real["better", "a"].repeats) == (2, 2)


@pytest.mark.parametrize("gains", [(0.15, -0.02), (0.15, 0.01), (0.1, 0.1, -0.05)])
def test_seeds_that_disagree_show_no_difference_though_every_patient_gains(gains):
    runs = [[run(DICE + gain * better, seed) for seed, gain in enumerate(gains)] for better in (0, 1)]
    (difference,) = compared(a=runs[0], b=runs[1]).differences
    assert (difference.test.won, difference.verdict) == (12, "no")


def test_one_seed_is_no_evidence_about_a_method():
    comparison = compared(a=[run(DICE)], b=[run(DICE + 0.1)])
    assert [(d.is_significant, d.verdict) for d in comparison.differences] == [(False, "needs seeds")]
    assert any("one seed" in caveat for caveat in caveats(comparison))


def test_the_correction_counts_every_class():
    comparison = compared(a=twice(DICE, keys="123"), b=twice(DICE * 1.1, keys="123"))
    assert [d.test.p_holm for d in comparison.differences] == pytest.approx([3 * 2 / 2**12] * 3)
    assert r"0.001 | yes | 12 | 12 | \<0.001" in as_markdown(difference_table(comparison))


@pytest.mark.parametrize(("variants", "needed"), [(2, 6), (4, 8), (9, 11)])
def test_too_few_patients_for_the_number_of_tests_are_pointed_out(variants, needed):
    for patients in (needed - 1, needed):
        comparison = compared(**{str(n): twice(DICE[:patients] * (1 + n / 50)) for n in range(variants)})
        warned = any(f"need {needed} patients" in caveat for caveat in caveats(comparison))
        assert warned == (patients < needed) != any(d.is_significant for d in comparison.differences)


def test_text_stays_text_in_every_format(tmp_path):
    table = Table(
        "50% & $", ["Variant", "Dice"], [["=a|b_<i>\\", Estimate(0.5, 0.25, 0.75)], ["[x]", Estimate()]]
    )
    assert r"| =a\|b\_\<i>\\ | 0.500 (0.250 to 0.750) |" in as_markdown(table)
    latex = as_latex(table)
    assert r"\caption{50\% \& \$}" in latex
    assert r"=a\textbar{}b\_\textless{}i\textgreater{}\textbackslash{} & " in latex
    assert r"{[}x] & -- \\" in latex
    write_table_csv(tmp_path / "table.csv", table)
    assert list(csv.reader((tmp_path / "table.csv").read_text().splitlines())) == [
        ["Variant", "Dice", "Dice low", "Dice high"],
        ["'=a|b_<i>\\", "0.5", "0.25", "0.75"],
        ["[x]", "", "", ""],
    ]


def test_objects_can_reverse_the_order_that_dice_gives():
    runs = {"merges": twice(DICE + 0.1), "separates": twice(DICE)}
    for variant, f1 in (("merges", 0.1), ("separates", 0.7)):
        for case in (case for each in runs[variant] for case in each.cases):
            case.classes[0].metrics["object_f1"] = f1

    def winner(**options):
        return Comparison(runs, {"1": "1"}, "test", **options).differences[0].test.first

    assert (winner(), winner(has_objects=True)) == ("merges", "separates")
    assert winner(has_objects=True, rank_by="dice") == "merges"
