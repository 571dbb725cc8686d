"""Object scores, and classes that overlap."""

import numpy as np
import pytest
from metrics.arrays import PERFECT, score_arrays
from random_segmentations import random_segmentation
from scipy.spatial import KDTree

from nestseg.labels import MaskClass, Segmentation
from nestseg.metrics.case import score_case
from nestseg.metrics.matching import match_objects, object_f1
from nestseg.metrics.overlap import whole_dice
from nestseg.metrics.summary import summarise
from nestseg.scans.scan import Scan, from_pages

CLASSES = [MaskClass(value=value) for value in range(3)]


def tiles(centres):
    """Cells that fill a picture."""
    return KDTree(centres).query(np.moveaxis(np.indices((40, 50)), 0, -1))[1] + 1


def typed(objects):
    return 1 + objects % 2


@pytest.mark.parametrize("seed", range(4))
def test_object_scores_agree_with_their_definitions(seed):
    random = np.random.default_rng(seed)
    centres = random.uniform(0, (40, 50), (20, 2))
    truth, guess = tiles(centres), tiles(np.delete(centres + random.normal(0, 2, (20, 2)), [9, 14], 0))
    iou = {
        (g, t): ((guess == g) & (truth == t)).sum() / ((guess == g) | (truth == t)).sum()
        for g in np.unique(guess)
        for t in np.unique(truth)
    }
    matched, counts = {pair: each for pair, each in iou.items() if each > 0.5}, (18, 20)
    case = score_arrays("x", typed(guess), typed(truth), 3, predicted_objects=guess, reference_objects=truth)
    scores = summarise([case], CLASSES).to_json()
    assert {key: scores[key]["mean"] for key in case.objects.scores()} == pytest.approx(
        {
            "object_f1": 2 * len(matched) / sum(counts),
            "average_precision": len(matched) / (sum(counts) - len(matched)),
            "panoptic_quality": 2 * sum(matched.values()) / sum(counts),
            "count_error": 0.1,
        }
    )
    assert object_f1(guess, truth) == scores["object_f1"]["mean"]
    assert sum(scores["objects"][key] for key in ("found", "merged", "split", "missed")) == 20
    for index in (1, 2):
        right = sum(typed(g) == typed(t) == index for g, t in matched)
        assert scores["classes"][str(index)]["objects"]["f1"] == pytest.approx(2 * right / 19)


def test_objects_without_a_match_are_merged_split_missed_or_false():
    truth = np.array([[1, 1, 2, 2, 3, 3, 3, 3, 4, 0, 0, 5, 5, 5]])
    guess = np.array([[9, 9, 9, 9, 8, 8, 7, 7, 0, 0, 6, 1, 1, 0]])
    errors = match_objects([guess], [truth]).errors()
    assert [each.tolist() for each in errors] == [[1, 2], [3], [4], [6]]
    assert np.isnan(object_f1(0 * guess, 0 * truth)) and object_f1(0 * guess, truth) == 0


@pytest.mark.parametrize("seed", range(6))
def test_any_segmentation_matches_itself_whole(seed):
    grid = Scan(np.zeros((24, 20, 9)), np.eye(4)) if seed % 2 else Scan(np.zeros((40, 30)))
    mask = random_segmentation(seed, grid, overlaps=True, unlabelled=False)
    case = score_case("x", mask, mask)
    assert all(each.metrics == PERFECT for each in case.classes if each.in_reference)
    assert [each.counts.hits for each in case.classes] == [
        mask.mask(index).sum() * (index not in mask.undrawn) for index in range(1, len(mask.classes))
    ]


def test_a_rim_is_not_a_whole_disc():
    disc, cup = np.zeros((2, 10, 10), np.uint8)
    disc[1:9, 1:9], cup[3:7, 3:7] = 1, 2
    whole = Segmentation(Scan(disc), tuple(CLASSES), (disc, cup))
    assert whole_dice(whole.flattened(), whole).tolist() == [2 * 48 / (48 + 64), 1]


def test_a_film_is_scored_frame_by_frame_whatever_numbers_its_objects_have():
    pages = np.zeros((3, 1, 12, 12), np.uint8)
    pages[:, :, 2:6, 2:6] = 1
    film = from_pages(pages, (2, 2), None, 1.0)
    truth = Segmentation.from_labels(film, CLASSES[:2], film.array, film.array)
    guess = Segmentation.from_labels(film, CLASSES[:2], film.array, film.array * np.array([5, 6, 0]))
    case = score_case("x", guess, truth)
    assert (case.objects.reference, case.objects.found, case.objects.missed) == (3, 2, 1)
    assert case.classes[0].metrics["hd95"] == pytest.approx(np.hypot(24, 24) / 3)
