"""How often the 95% interval holds the true mean, on synthetic scores of simulated patients.

python benchmarks/intervals.py
"""

import argparse

import numpy as np
from measuring import print_table

from nestseg.metrics.intervals import LEAST_PATIENTS, estimate_mean

PATIENTS = (*range(LEAST_PATIENTS, 13), 15, 20, 30, 50, 100, 200)


def skewed(random, count):
    return random.beta(5, 0.8, count), np.arange(count)


def rare_failures(random, count):
    return random.beta(90, 10, count) * (random.random(count) > 0.05), np.arange(count)


def found_or_missed(random, count):
    return (random.random(count) < 0.8) * 1.0, np.arange(count)


def many_slices(random, count):
    return _sliced(random, random.beta(6, 1.2, count), np.full(count, 20))


def large_patients_score_worse(random, count):
    slices = random.lognormal(2, 1, count).clip(1, 100).astype(int)
    return _sliced(random, random.beta(40, 2 + slices / 2), slices)


def _sliced(random, levels, slices):
    patients = np.repeat(np.arange(len(levels)), slices)
    return (levels[patients] + random.normal(0, 0.03, len(patients))).clip(0, 1), patients


POPULATIONS = (skewed, rare_failures, found_or_missed, many_slices, large_patients_score_worse)


def coverage(population, counts, trials):
    """For each number of patients, the share of intervals that cover, and their median width."""
    random = np.random.default_rng(0)
    truth = population(random, 50_000)[0].mean()
    for count in counts:
        samples = (population(random, count) for _ in range(trials))
        _, low, high = np.transpose([estimate_mean(scores, who.tolist()) for scores, who in samples])
        yield np.mean((low <= truth) & (truth <= high)), np.median(high - low)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    columns = [[f"{s:.1%} ({width:.2f})" for s, width in coverage(p, PATIENTS, trials)] for p in POPULATIONS]
    names = [population.__name__.replace("_", " ").capitalize() for population in POPULATIONS]
    print_table(["Patients", *names], zip(PATIENTS, *columns, strict=True))
