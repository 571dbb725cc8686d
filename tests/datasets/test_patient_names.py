"""Patients from names, by one rule or a question."""

import random
import re

import pytest

from nestseg import Cases
from nestseg.datasets import DataOptions, open_dataset, split_cases
from nestseg.datasets.earlier_groups import earlier_groups
from nestseg.datasets.layouts.listing import CaseFiles, Listing
from nestseg.datasets.patients import group_cases
from nestseg.errors import InputError
from nestseg.model.run_folder import DataRecord
from nestseg.planning.splits import is_same_data

WORDS = ["anna", "bob", "carl", "dan", "eve", "fay"]


def named(pattern, patients=4):
    """Three cases for each patient."""
    spelled = [{"i": at + 1, "L": "ABCDEF"[at], "word": WORDS[at]} for at in range(patients)]
    return [pattern.format(**patient, k=k) for patient in spelled for k in range(3)]


def grouped(names):
    return group_cases(Listing(cases=[CaseFiles(name, (), ()) for name in names]), [None] * len(names))


@pytest.mark.parametrize(
    ("pattern", "patients", "first"),
    [
        ("patient{L}_{k:03}", 4, "patientA"),
        ("{k}_Subject-{L}", 2, "Subject-A"),
        ("{L}_{k}", 3, "A"),
        ("Kidney {L} section {k}", 4, "Kidney A"),
        ("eye{L}{k}", 4, "eyeA"),
        ("{word}_{k}", 6, "anna"),
        ("{word}_tp{k}", 2, "anna"),
        ("well{L}_t{k:03}", 4, "wellA"),
        ("T{k}_{i:03}", 4, "001"),
        ("p{i:02}_{k}", 2, "p01"),
        ("p{i}s{k}", 4, "p1"),
        ("P{i}_visit{k}_x", 4, "P1"),
        ("rat{i}_vol{k}", 3, "rat1"),
        ("{L}0{i}_s{k}", 4, "A01"),
        ("TCGA_{word}_49{i}1_1996_{k}", 4, "TCGA_anna_4911"),
    ],
)
def test_names_go_from_the_patient_to_the_slice(pattern, patients, first):
    grouping = grouped(named(pattern, patients))
    assert grouping.groups == [at // 3 for at in range(3 * patients)]
    assert (grouping.knows_patients, grouping.question, grouping.patients[2]) == (True, None, first)


def test_time_points_are_one_series_beside_single_pictures():
    names = ["evolve_testA", "evolve_testC", "evolve_testF_tp3", "evolve_testF_tp4", "prime95b_testA"]
    assert grouped([*names, "prime95b_testC_tp1", "prime95b_testC_tp2"]).groups == [0, 1, 2, 2, 3, 4, 4]


@pytest.mark.parametrize(
    "names",
    [
        [random.Random(at).randbytes(6).hex() for at in range(300)],
        [
            "cju" + "".join(random.Random(at).choices("abcdefghijklmnopqrstuvwxyz0123456789", k=22))
            for at in range(300)
        ],
        [*(f"img_{at}" for at in range(20)), *WORDS],
        [f"{kind} ({at})" for kind in ("benign", "malignant", "normal") for at in range(4)],
        ["anna_ct", "bob_ct", "carl_ct"],
        [f"frame_{at}" for at in range(5)],
    ],
)
def test_names_that_tell_of_no_patients_join_nothing_and_ask_nothing(names):
    grouping = grouped(names)
    assert (grouping.groups, grouping.knows_patients, grouping.question) == (
        [*range(len(names))],
        False,
        None,
    )


def test_a_few_words_before_a_count_are_a_question_whose_answers_work(folder_of, square):
    folder = folder_of([square] * 12, named("{word}_{k}"))
    with pytest.raises(InputError, match="anna, bob, carl, dan") as question:
        split_cases(open_dataset(folder), seed=0)
    datasets = [
        open_dataset(folder, DataOptions(group=p)) for p in re.findall(r"'(\S+)'", str(question.value))
    ]
    assert [len({case.group for case in each.cases}) for each in datasets] == [4, 3, 12]
    assert all(split_cases(each, seed=0).validation for each in datasets)


@pytest.mark.parametrize(
    ("words", "count", "asks"),
    [("alice bob", 8, True), ("alice bob", 3, False), ("Left Right", 8, False), ("normal polyp", 8, False)],
)
def test_two_words_before_many_numbers_are_a_question_unless_they_are_sides_or_kinds(words, count, asks):
    grouping = grouped([f"{word}_{k:02}" for word in words.split() for k in range(count)])
    assert bool(grouping.question) == asks
    assert asks or grouping.groups == [*range(count)] * 2


def test_a_guess_takes_in_every_stated_split_and_contradicts_none(folder_of, square):
    folder_of([square] * 4, ["p1_1", "p1_2", "p2_1", "p2_2"], under="train")
    folder_of([square] * 2, ["p3_1", "p3_2"], under="val")
    dataset = open_dataset(folder_of([square] * 2, ["p1_3", "p1_4"], under="test").parent)
    assert len({case.group for case in dataset.cases}) == 4
    assert any("the stated split puts them apart" in note for note in dataset.notes)


def test_a_patient_from_a_header_is_numbered_and_not_named_after_a_slice():
    listing = Listing(cases=[CaseFiles(name, (), ()) for name in ("IM1", "IM2", "IM3")])
    assert group_cases(listing, ["secret", "secret", "other"]).patients == [
        "patient 1",
        "patient 1",
        "patient 2",
    ]


@pytest.mark.parametrize(
    ("pattern", "earlier"),
    [
        ("patient{L}_{k:03}", [0, 1, 2] * 3),
        ("x9_test{L}_tp{k}", [*range(9)]),
        ("p{i}_{k}", sorted([*range(3)] * 3)),
    ],
)
def test_a_stopped_run_of_an_earlier_release_knows_its_data(square, pattern, earlier):
    images = [square // 2 + at for at in range(9)]
    dataset = open_dataset(Cases(images, [square] * 9, names=named(pattern, 3)))
    assert earlier_groups(dataset) == earlier
    record = DataRecord(
        path=None, fingerprint=dataset.earlier_fingerprint(earlier), train=(), validation=(), test=()
    )
    changed = open_dataset(Cases(images, [square.T, *[square] * 8], names=named(pattern, 3)))
    assert (is_same_data(record, dataset), is_same_data(record, changed)) == (True, False)
