"""A model knows what it is for: input is brought to its pixel size, or flagged, or refused."""

from dataclasses import replace

import numpy as np
import pytest
from inference.toy_models import description, disc
from scipy import ndimage

import nestseg
from nestseg import InputError, Scan
from nestseg.inference.out_of_distribution import differences, learn_distribution
from nestseg.model.inputs import check_kind, noting_inputs, with_model_channels
from nestseg.model.intensities import calibrated_unit
from nestseg.model.preprocessing import working_image, working_shape

THICK = np.diag([1.5, 1.5, 3, 1])


def tissue(shape, seed=0):
    return 100 + 200 * ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1)


def photograph(seed=0):
    return tissue((64, 64), seed)[..., None] * [1.2, 0.9, 0.7]


def unlike(scan, training, **recipe):
    """In words, how a scan differs for a model of these training scans."""
    first = training[0]
    recipe |= {"channels": first.channels, "windows": [None] * first.channels}
    recipe = noting_inputs(description(volume=first.is_volume, recipe=recipe).preprocessing, training, None)
    familiar = learn_distribution(((each, working_image(each, recipe)) for each in training), recipe)
    return "; ".join(differences(scan, working_image(scan, recipe), recipe, familiar))


@pytest.mark.parametrize(
    ("own", "shape"), [((0.1, 0.1), (1, 20, 30)), ((0.4, 0.2), (1, 80, 60)), (None, (1, 40, 60))]
)
def test_a_picture_is_brought_to_the_models_pixel_size_where_both_are_known(own, shape):
    training = [Scan(np.zeros((8, 8)), pixel_spacing=(size, size)) for size in (0.19, 0.2, 0.25)]
    recipe = noting_inputs(description().preprocessing, training, None)
    assert working_shape(Scan(np.zeros((40, 60)), pixel_spacing=own), recipe) == shape


def test_a_mistaken_unit_is_refused():
    recipe = description(recipe={"pixel_size": (0.0005, 0.0005)}).preprocessing
    with pytest.raises(InputError, match=r"0\.5 x 0\.5 mm, too far from the model's 0\.0005"):
        working_shape(Scan(np.zeros((40, 60)), pixel_spacing=(0.5, 0.5)), recipe)


@pytest.mark.parametrize(
    ("scan", "words"),
    [
        (Scan(tissue((70, 60), 99)), ""),
        (Scan(np.dstack([tissue((64, 64), 99)] * 3)), ""),
        (Scan(tissue((218, 218))), "its width is 3.4 times the greatest"),
        (Scan(tissue((32, 32))), "its width is 0.5 times the least"),
        (Scan(photograph()), "in colour"),
        (Scan(200.0 * disc((64, 64), (30, 30), 9)), "intensities"),
        (Scan(np.random.default_rng(0).normal(size=(64, 64))), "noisier"),
        (Scan(tissue((64, 64)), modality="US"), "it is US, and the training data is XA"),
    ],
)
def test_a_picture_unlike_the_training_data_is_flagged(scan, words):
    found = unlike(scan, [Scan(tissue((64, 64), seed), modality="XA") for seed in range(12)])
    assert words in found and bool(found) == bool(words)


@pytest.mark.parametrize(
    ("scan", "words"),
    [
        (Scan(tissue((32, 32, 12), 99), THICK), ""),
        (Scan(tissue((32, 32, 12)), np.eye(4)), "voxel size seems to have been lost"),
        (Scan(tissue((32, 32, 12)), np.eye(4), has_nominal_spacing=True), "states no voxel size"),
        (Scan(tissue((32, 32, 60)), THICK), "its depth is 5 times"),
        (Scan(tissue((32, 32, 4)), np.diag([1.5, 1.5, 9, 1])), "3 times as coarse"),
    ],
)
def test_a_volume_unlike_the_training_data_is_flagged(scan, words):
    found = unlike(scan, [Scan(tissue((32, 32, 12), n), THICK) for n in range(12)], spacing=(3, 1.5, 1.5))
    assert words in found and bool(found) == bool(words)


@pytest.mark.parametrize(
    ("spacing", "count"), [((3, 1.5, 1.5), 1), ((0.7,) * 3, 1), ((1,) * 3, 0), ((2,) * 3, 0)]
)
@pytest.mark.parametrize("is_nominal", [False, True])
def test_version_1_flags_an_identity_affine_unless_it_may_have_learned_from_such(spacing, count, is_nominal):
    recipe = description(volume=True, recipe={"spacing": spacing}).preprocessing
    scan = Scan(tissue((9, 9, 9)), np.eye(4), has_nominal_spacing=is_nominal)
    assert len(list(differences(scan, working_image(scan, recipe), recipe, None))) == count


def test_a_picture_is_flagged_though_each_of_its_statistics_occurs_in_training():
    def picture(seed, is_bright, is_fine):
        spots = np.random.default_rng(seed).random((96, 96)) < 0.004
        spots = ndimage.gaussian_filter(spots.astype(float), 1 if is_fine else 3)
        return Scan(tissue((96, 96), seed) + (600 if is_bright else -600) * spots / spots.max())

    training = [picture(seed, seed % 2, seed % 2) for seed in range(40)]
    assert unlike(picture(98, True, True), training) == unlike(picture(99, False, False), training) == ""
    assert "tones and textures" in unlike(picture(99, False, True), training)


def test_the_skin_model_knows_its_own_kind_of_picture(real_data):
    model = nestseg.load("skin")
    lesions = [nestseg.read(path).array for path in sorted(real_data.glob("skin/train/images/*"))[1:120:6]]
    assert sum(model.analyse(each).unfamiliar for each in lesions) <= 1
    glare = ndimage.binary_dilation(
        np.random.default_rng(0).random(lesions[0].shape[:2]) < 0.002, iterations=2
    )
    wet = [np.where(glare[..., None], 255, (255 - each[..., :1]) * [0.8, 0.45, 0.35]) for each in lesions]
    assert sum(model.analyse(each).unfamiliar for each in wet) >= 15


def test_a_picture_with_too_many_channels_is_told_which_there_are():
    scan = Scan(np.ones((4, 4, 5)), channel_names=("ER", "RNA", "", "Mito", "AGP"))
    with pytest.raises(InputError, match=r"--channels from 1 \(ER\), 2 \(RNA\), 3, 4 \(Mito\)"):
        check_kind(scan, description().preprocessing)


@pytest.mark.parametrize(
    ("scan", "words"),
    [
        (Scan(tissue((64, 64))), "it is grey"),
        (Scan(tissue((64, 64)), modality="CT"), "it is CT"),
        (Scan(np.dstack([disc((64, 64), (at, at), 7) * 9 * at for at in (10, 30, 50)])), "--channels"),
    ],
)
def test_what_is_no_photograph_is_flagged_by_a_model_of_photographs(scan, words):
    assert words in unlike(scan, [Scan(photograph(seed)) for seed in range(12)])


@pytest.mark.parametrize(
    ("recipe", "names", "chosen"),
    [
        ({"channel_choice": "2"}, (), 1),
        ({"channel_choice": "2", "channel_names": ("DAPI",)}, ("GFP", "RFP", "DAPI"), 2),
        ({"stains": ("dapi", "Hoechst")}, ("GFP", "Hoechst 33342", "RFP"), 1),
    ],
)
def test_the_models_channel_is_chosen_by_name_before_number(recipe, names, chosen):
    scan = Scan(np.ones((4, 4, 3)) * [0, 1, 2], channel_names=names)
    found = with_model_channels(scan, description(recipe=recipe).preprocessing)
    np.testing.assert_array_equal(found.array, np.full((4, 4), chosen))


BODY, FIELD = (disc((32, 32, 32), (16, 16, 16), radius) for radius in (13, 16))
CT = np.where(BODY, tissue(BODY.shape) - 60, -1000)
MRI = BODY * tissue(BODY.shape)
SUBTRACTION = np.random.default_rng(0).laplace(0, 300, BODY.shape)


@pytest.mark.parametrize(
    ("values", "header", "unit"),
    [
        (CT, {}, "hounsfield"),
        (np.where(FIELD, CT, -8192), {}, "hounsfield"),
        (np.where(FIELD, CT, -3024), {}, "hounsfield"),
        (np.where(FIELD, CT, -2000), {"padding": -2000, "modality": "CT"}, "hounsfield"),
        (tissue(BODY.shape) - 100, {"modality": "CT"}, "hounsfield"),
        (CT, {"modality": "MR"}, None),
        (CT + 1024, {}, None),
        (SUBTRACTION, {}, None),
        ((MRI * 255 / MRI.max()).astype(np.uint8), {}, None),
        ((MRI * 1.7).clip(0, 255).astype(np.uint8), {"modality": "MR"}, None),
        (np.where(disc(BODY.shape, (16, 16, 16), 4), 255, CT.clip(0, 255)).astype(np.uint8), {}, "8-bit"),
    ],
)
def test_one_rule_says_what_is_calibrated(values, header, unit):
    assert calibrated_unit([Scan(values, THICK, **header)] * 3) == unit


@pytest.mark.parametrize(
    "scan", [Scan(SUBTRACTION, THICK), Scan(CT + 1024, THICK), Scan(CT, THICK, modality="MR")]
)
def test_a_model_of_ct_refuses_by_the_same_rule(scan):
    recipe = description(volume=True, unit="hounsfield").preprocessing
    check_kind(replace(scan, array=np.where(FIELD, CT, -8192), modality=None), recipe)
    with pytest.raises(InputError, match="Hounsfield"):
        check_kind(scan, recipe)
