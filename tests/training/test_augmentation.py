import numpy as np
import pytest
import torch

from nestseg.model.target import Target
from nestseg.networks.device import Device
from nestseg.planning.plan import Plan
from nestseg.training.batches import make_batch
from nestseg.training.sampling import Windows


def augment(images, labels, plan, classes, random, overlapping=()):
    encoded = labels.numpy().reshape(len(images), -1, *images.shape[2:])
    windows, target = Windows(images.numpy().copy(), encoded, None, []), Target(classes, overlapping)
    return make_batch(windows, target, plan, Device.select("cpu", "float32"), random)[:2]


def window(dims):
    labels = torch.zeros(6, *[24] * dims, dtype=torch.uint8)
    labels[:, 6:12, 8:18], labels[:, 12:17, 6:11] = 1, 2
    return torch.stack([labels == 1, labels == 2], 1).half(), labels


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("dims", [2, 3])
def test_images_and_labels_are_warped_alike(dims, seed):
    plan = Plan(
        dims=dims,
        patch=(16,) * dims,
        flips=range(dims),
        transpose=True,
        rotation=40,
        zoom=1.3,
        stretch=1.3,
        elastic=0.1,
    )
    images, target = augment(*window(dims), plan, 3, np.random.default_rng(seed))
    torch.testing.assert_close(images, target[:, 1:])
    torch.testing.assert_close(target.sum(1), torch.ones(6, *plan.patch))
    assert not torch.allclose(target[0], target[1])


def test_without_augmentation_the_patch_is_the_window_s_middle():
    images, labels = window(2)
    patches, _ = augment(images, labels, Plan(patch=(16, 8)), 3, np.random.default_rng(0))
    torch.testing.assert_close(patches, images[..., 4:20, 8:16].float())


def test_tone_curves_keep_the_order_of_intensities():
    ramp = torch.linspace(-6, 6, 24).expand(6, 1, 24, 24)
    patches, _ = augment(ramp, window(2)[1], Plan(patch=(24, 24), tone=1), 3, np.random.default_rng(0))
    assert (patches.diff(dim=-1) > 0).all()
    assert (patches - ramp).abs().max() > 0.3


def test_an_organ_and_its_lesion_shift_together_and_the_background_stays():
    labels, plan = window(2)[1], Plan(patch=(24, 24), object_contrast=1)
    patches, _ = augment(torch.zeros(6, 1, 24, 24), labels, plan, 3, np.random.default_rng(0))
    torch.testing.assert_close(patches[..., 8, 12], patches[..., 14, 8])
    assert patches[..., 8, 12].abs().max() > 0.1
    assert patches[..., :4, :].abs().max() < 1e-5


@pytest.mark.parametrize(("dims", "neighbours"), [(2, 0), (2, 1), (3, 0)])
def test_synthetic_lesions_stay_in_the_organ_and_are_dark_where_they_are_labelled(dims, neighbours):
    torch.manual_seed(0)
    labels = (window(dims)[1] > 0).byte()
    plan = Plan(dims=dims, neighbours=neighbours, patch=(24,) * dims, lesion_share=1, lesion_classes=(1, 2))
    blank = torch.zeros(6, 2 * neighbours + 1, *plan.patch)
    patches, target = augment(blank, labels, plan, 3, np.random.default_rng(0))
    torch.testing.assert_close(target[:, 1:].sum(1), labels.float())
    assert (target[:, 2].flatten(1).sum(1) > 2).all()
    middle = patches[:, neighbours]
    assert middle[target[:, 2] > 0.5].mean() < middle[target[:, 1] > 0.5].mean() - 0.3
    assert middle[labels == 0].abs().max() < 1e-4


def test_an_elastic_warp_bends_some_samples_and_shading_spares_the_darkest_value():
    images, labels = window(2)
    bent, _ = augment(images, labels, Plan(patch=(24, 24), elastic=0.1), 3, np.random.default_rng(0))
    assert 0 < ((bent - images).abs().flatten(1).amax(1) > 0.5).sum() < 6
    shaded, _ = augment(images, labels, Plan(patch=(24, 24), bias_field=0.5), 3, np.random.default_rng(0))
    assert shaded[images == 0].abs().max() < 1e-4
    assert 0.02 < shaded[images == 1].std() < 0.5


def test_an_organ_that_is_learned_whole_keeps_the_pixels_of_its_synthetic_lesions():
    organ = (window(2)[1] > 0).byte()
    plan, layers = (
        Plan(patch=(24, 24), lesion_share=1, lesion_classes=(1, 2)),
        torch.stack([organ, 0 * organ], 1),
    )
    _, shares = augment(torch.zeros(6, 1, 24, 24), layers, plan, 3, np.random.default_rng(0), ((1,), (2,)))
    torch.testing.assert_close(shares[:, 1], organ.float())
    torch.testing.assert_close(shares[:, 2:].sum(1), torch.ones(6, 24, 24))
    assert (shares[:, 3].flatten(1).sum(1) > 2).all()
    assert shares[:, 3][organ == 0].max() < 1e-4
