"""The ready-made models, on drawn pictures whose answers are known."""

import numpy as np
import pytest
from inference.toy_models import disc
from scipy import ndimage

import nestseg
from nestseg import Scan


@pytest.fixture(scope="module")
def nuclei():
    return nestseg.load("nuclei")


def nine(diameter):
    return np.tile(disc((2 * diameter,) * 2, (diameter,) * 2, diameter / 2), (3, 3))


def pictured(mask, ground, colour, blur=0.7):
    soft = ndimage.gaussian_filter(mask.astype(float), blur)[..., None]
    noise = np.random.default_rng(0).normal(0, 3, (*mask.shape, 1))
    return ground + soft * np.subtract(colour, ground) + noise


@pytest.mark.parametrize("diameter", [8, 24, 110])
@pytest.mark.parametrize(
    ("ground", "colour"),
    [((15, 15, 15), (170, 170, 170)), ((5, 5, 12), (5, 5, 190)), ((225, 170, 205), (80, 50, 130))],
    ids=["grey", "DAPI", "H&E"],
)
def test_nuclei_are_counted_in_any_stain_and_at_any_scale(nuclei, diameter, ground, colour):
    found = nuclei.predict(pictured(nine(diameter), ground, colour))
    assert found.max() == 9 and np.mean((found > 0) != nine(diameter)) < 0.04


def test_noise_holds_no_nuclei(nuclei):
    assert not nuclei.predict(np.random.default_rng(0).poisson(10, (128, 128))).any()


def test_the_nuclear_stain_is_chosen_by_name_and_unnamed_stains_are_flagged(nuclei):
    masks = np.roll(nine(20), 20, 0), nine(20), np.roll(nine(20), 20, 1)
    stains = np.dstack([pictured(mask, 15, 170) for mask in masks])
    assert "--channels" in " ".join(nuclei.analyse(stains).differences)
    named = nuclei.analyse(Scan(stains, channel_names=("GFP", "DAPI", "RFP")))
    assert named.objects.max() == 9 and np.mean(named.labels != nine(20)) < 0.03


def test_skin_keeps_two_lesions_and_flags_ct():
    skin, lesions = nestseg.load("skin"), disc((96, 128), (48, 34), 18) | disc((96, 128), (48, 92), 17)
    found = skin.predict(pictured(lesions, (215, 170, 150), (120, 70, 50), blur=2))
    assert ndimage.label(found)[1] == 2 and np.mean(found[lesions] > 0) > 0.8
    assert "it is CT" in " ".join(skin.analyse(Scan(lesions * 1000 - 1000, modality="CT")).differences)


def test_their_classes_have_names(nuclei):
    names = [model.description.classes[1].name for model in (nuclei, nestseg.load("skin"))]
    assert names == ["nucleus", "lesion"]
