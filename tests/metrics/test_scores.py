import json

import numpy as np
import pytest
from metrics.arrays import PERFECT, score_arrays
from scipy import ndimage
from skimage.morphology import skeletonize
from sklearn import metrics as sklearn

from nestseg.labels.classes import MaskClass
from nestseg.metrics.case import METRICS
from nestseg.metrics.overlap import dice_per_class
from nestseg.metrics.summary import summarise
from nestseg.metrics.tolerances import Tolerances

BINARY = [MaskClass(value=0), MaskClass(value=255)]
GRIDS = [((40, 53), (0.7, 1.3)), ((20, 25, 14), (0.8, 1.1, 3.0))]


def blobs(seed, shape):
    """Two similar masks of three classes."""
    truth, noise = (
        ndimage.gaussian_filter(f, 2) for f in np.random.default_rng(seed).normal(size=(2, *shape))
    )
    return [np.digitize(field, np.quantile(truth, [0.6, 0.85])) for field in (truth + noise / 2, truth)]


def drawn(*boxes, shape=(60, 80)):
    mask = np.zeros(shape, np.uint8)
    for box in boxes:
        mask[box] = 1
    return mask


def scores(predicted, reference, spacing=None, **options):
    return score_arrays("x", predicted, reference, 2, spacing, **options).classes[0]


@pytest.mark.parametrize(("shape", "spacing"), GRIDS)
def test_overlap_agrees_with_scikit_learn(shape, spacing):
    predicted, reference = blobs(0, shape)
    oracles = {
        "dice": sklearn.f1_score,
        "iou": sklearn.jaccard_score,
        "sensitivity": sklearn.recall_score,
        "precision": sklearn.precision_score,
        "accuracy": sklearn.accuracy_score,
        "kappa": sklearn.cohen_kappa_score,
    }
    for index, ours in enumerate(score_arrays("x", predicted, reference, 3, spacing).classes, 1):
        for key, oracle in oracles.items():
            assert ours.metrics[key] == pytest.approx(
                oracle(reference.ravel() == index, predicted.ravel() == index)
            )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("shape", "spacing"), GRIDS)
def test_surface_scores_agree_with_monai(shape, spacing):
    torch, monai = pytest.importorskip("torch"), pytest.importorskip("monai.metrics")
    masks = blobs(1, shape)
    one_hot = [torch.tensor(np.stack([mask == index for index in range(3)])[None]) for mask in masks]
    ours = score_arrays("x", *masks, 3, spacing, tolerances=Tolerances("mm", 1.2)).classes
    hd95 = monai.compute_hausdorff_distance(*one_hot, percentile=95, spacing=spacing)
    surface_dice = monai.compute_surface_dice(*one_hot, [1.2, 1.2], spacing=spacing, use_subvoxels=True)
    assert [c.metrics["hd95"] for c in ours] == pytest.approx(hd95[0].tolist(), rel=1e-5)
    assert [c.metrics["surface_dice"] for c in ours] == pytest.approx(surface_dice[0].tolist(), rel=1e-5)


@pytest.mark.parametrize("seed", range(6))
def test_scores_ignore_axis_order_and_mirror_when_the_masks_swap(seed):
    shape, spacing = GRIDS[seed % 2]
    predicted, reference = (mask == 2 for mask in blobs(seed, shape))
    order = np.random.default_rng(seed).permutation(len(shape))
    plain = scores(predicted, reference, spacing).metrics
    turned = scores(
        *(m.transpose(order)[::-1] for m in (predicted, reference)), np.take(spacing, order)
    ).metrics
    swapped = scores(reference, predicted, spacing).metrics
    assert list(plain) == list(METRICS)
    assert all(0 <= value <= 1 for key, value in plain.items() if key not in ("hd95", "count_error"))
    for key in METRICS.keys() - {"centreline_dice"}:  # thinning sweeps the axes in a fixed order
        assert turned[key] == pytest.approx(plain[key])
    for key in ("dice", "kappa", "hd95", "surface_dice", "centreline_dice", "lesion_f1", "object_f1"):
        assert swapped[key] == pytest.approx(plain[key])
    assert swapped["precision"] == plain["sensitivity"]


@pytest.mark.parametrize("shape", [(1, 1), (4, 4), (4, 4, 4), (6, 1, 6), (1, 1, 1)])
def test_a_mask_that_fills_its_grid_matches_itself_perfectly(shape):
    mask = np.ones(shape, np.uint8)
    assert scores(mask, mask).metrics == PERFECT


def test_distances_follow_a_sheared_grid():
    here, there = (drawn(voxel, shape=(4, 4, 4)) for voxel in [(0, 0, 0), (0, 1, 1)])
    assert scores(here, there, [[1, 0, 0], [0, 1, 2], [0, 0, 4]]).metrics["hd95"] == pytest.approx(5)


def test_a_volume_of_one_slice_has_the_outline_of_a_picture():
    masks = drawn(np.s_[5:40, 5:40]), drawn(np.s_[9:44, 5:40])
    as_volume = scores(*(mask[..., None] for mask in masks), (1, 1, 5))
    assert as_volume.metrics == pytest.approx(scores(*masks, (1, 1)).metrics)


def test_quick_dice_has_a_value_for_each_foreground_class():
    dice = dice_per_class(np.array([[0, 1, 1, 2]]), np.array([[0, 1, 0, 0]]), 4)
    np.testing.assert_allclose(dice, [2 / 3, 0, np.nan])


def test_one_empty_mask_scores_worst_and_two_are_counted_apart():
    spot, blank = drawn(np.s_[5:9, 5:9]), drawn()
    pairs = [(spot, spot), (blank, spot), (spot, blank), (blank, blank)]
    result = summarise([score_arrays("x", *pair, 2, (2, 2)) for pair in pairs], BINARY).to_json()["classes"][
        "255"
    ]
    assert result["empty"] == {"neither": 1, "prediction": 1, "reference": 1, "both": 1}
    for key in METRICS.keys() - {"hd95", "accuracy", "count_error"}:
        is_one_sided = key in ("sensitivity", "precision", "lesion_recall", "lesion_precision")
        assert result[key]["mean"] == pytest.approx(1 / 2 if is_one_sided else 1 / 3)
    assert result["hd95"]["mean"] == pytest.approx(2 * 200 / 3)
    assert result["count_error"]["mean"] == pytest.approx(2 / 3)
    assert result["dice_where_present"]["mean"] == result["pooled_dice"] == 0.5


def test_a_class_in_no_mask_is_null_in_json():
    result = summarise([score_arrays("x", drawn(), drawn(), 2)], BINARY).to_json()
    scores = json.loads(json.dumps(result, allow_nan=False))["classes"]["255"]
    assert scores["dice"] == {"mean": None, "low": None, "high": None}
    assert scores["pooled_dice"] is None


def test_lesion_recall_shows_a_small_miss_that_dice_hides():
    result = scores(drawn(np.s_[:40, :40]), drawn(np.s_[:40, :40], np.s_[50:53, 50:53]))
    assert result.metrics["dice"] > 0.99
    assert (result.metrics["lesion_recall"], result.metrics["lesion_precision"]) == (0.5, 1)
    assert [result.lesions[size].recall for size in ("small", "medium", "large")] == [0, None, 1]


def test_lesion_sizes_are_in_millimetres():
    mask = drawn(np.s_[:6, :6])
    assert scores(mask, mask, (2, 2)).lesions["medium"].found == 1


def test_painting_everything_finds_no_lesion():
    assert scores(drawn(np.s_[:]), drawn(np.s_[5:9, 5:9])).metrics["lesion_f1"] == 0


def test_touching_objects_are_told_apart_by_their_numbers():
    numbered = 7 * drawn(np.s_[:10, :10]).astype(int) + 4_000_000 * drawn(np.s_[:10, 10:20]).astype(int)
    mask = numbered > 0
    assert (
        scores(mask, mask, predicted_objects=numbered, reference_objects=numbered).metrics["object_f1"] == 1
    )
    # One predicted object has an IoU of exactly 0.5 with both, and a match needs more.
    assert scores(mask, mask, reference_objects=numbered).metrics["object_f1"] == 0


def test_centreline_dice_minds_a_lost_branch_more_than_a_thin_trunk():
    trunk, branch = np.s_[5:12, 5:75], np.s_[12:58, 40]
    vessel = drawn(trunk, branch)
    thin, pruned = (
        scores(drawn(np.s_[7:10, 5:75], branch), vessel).metrics,
        scores(drawn(trunk), vessel).metrics,
    )
    assert thin["dice"] < pruned["dice"]
    assert thin["centreline_dice"] > 0.97
    kept = drawn(trunk)[skeletonize(vessel)].mean()
    assert pruned["centreline_dice"] == pytest.approx(2 * kept / (1 + kept))


def test_a_large_bulky_shape_still_gets_a_centreline():
    reference, predicted = (drawn(np.s_[:300, :width], shape=(300, 3000)) for width in (3000, 1500))
    assert scores(predicted, reference).metrics["centreline_dice"] == pytest.approx(2 / 3, abs=0.02)


def test_a_healthy_case_with_one_false_voxel_leaves_recall_alone():
    spot = drawn(np.s_[5:9, 5:9])
    cases = [score_arrays("ill", spot, spot, 2), score_arrays("healthy", drawn((0, 0)), drawn(), 2)]
    means = {key: score.mean for key, score in summarise(cases, BINARY).classes["255"].metrics.items()}
    assert (means["sensitivity"], means["lesion_recall"]) == (1, 1)
    assert (means["precision"], means["lesion_precision"], means["dice"]) == (0.5, 0.5, 0.5)


@pytest.mark.parametrize("pixel", [2e-6, 5e-4, 0.03, 1, 30])
@pytest.mark.parametrize(("shape", "spacing"), [((40, 53), (1, 1)), ((20, 25, 14), (1, 1, 3))])
def test_scores_are_the_same_from_nanometres_to_centimetres(shape, spacing, pixel):
    masks = [mask == 2 for mask in blobs(2, shape)]
    plain, scaled = scores(*masks, spacing), scores(*masks, np.multiply(spacing, pixel))
    assert scaled.metrics == pytest.approx(plain.metrics | {"hd95": plain.metrics["hd95"] * pixel})
    assert scaled.lesions == plain.lesions
    assert plain.metrics["surface_dice"] < 1
