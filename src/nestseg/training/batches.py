"""From windows of encoded labels to the `Batch` that a target's loss takes."""

import numpy as np
import torch
from torch import Tensor

from nestseg.labels import UNLABELLED
from nestseg.model.object_targets import PEAK
from nestseg.model.target import Batch, Target
from nestseg.networks.device import Device
from nestseg.planning.plan import Plan
from nestseg.training.augmentation import blurred, vary_intensities, warp
from nestseg.training.lesions import paint_lesions
from nestseg.training.partial_labels import PSEUDO_LABEL_WEIGHT, affinities_of
from nestseg.training.sampling import Windows


def make_batch(
    windows: Windows, target: Target, plan: Plan, device: Device, random: np.random.Generator
) -> Batch:
    layers, is_partial = target.softmaxes, windows.pseudo_labels is not None
    encoded = [device.upload(each) for each in (windows.encoded, windows.pseudo_labels) if each is not None]
    # Where every pixel is labelled, the background is what the classes leave, and need not be warped.
    maps = [
        each[:, at, None]
        == torch.arange(int(not is_partial), len(layer), device=each.device).view(-1, *[1] * plan.dims)
        for each in encoded
        for at, layer in enumerate(layers)
    ]
    maps += _centres(*(each[:, len(layers) :] for each in encoded))
    patches, warped = warp(device.upload(windows.images), torch.cat(maps, 1), plan, random)
    *parts, centres, weights = warped.split([each.shape[1] for each in maps], 1)
    if not is_partial:
        parts = [torch.cat([1 - each.sum(1, keepdim=True), each], 1) for each in parts]
    own, outputs = parts[: len(layers)], [output for layer in layers for output in layer]
    batch = Batch.of(patches, torch.cat(own, 1))._replace(
        centres=centres, centre_weights=torch.ones_like(centres)
    )
    if is_partial:
        undrawn = np.array([np.isin(outputs, each) for each in windows.undrawn])
        batch = batch._replace(
            pseudo_labels=torch.cat(parts[len(layers) :], 1),
            undrawn=device.upload(undrawn.reshape(*undrawn.shape, *[1] * plan.dims)),
            affinities=affinities_of(blurred(patches), 1 - own[0].sum(1)),
            centres=centres / weights.clamp(min=1e-3),
            centre_weights=weights,
        )
    foreground = torch.stack([each[:, 1:].sum(1, keepdim=True) for each in own]).amax(0)
    batch = batch._replace(images=vary_intensities(patches, foreground, plan, random))
    if plan.lesion_share and plan.lesion_classes:
        organ, lesion = map(outputs.index, plan.lesion_classes)
        layer = next(layer for layer in layers if plan.lesion_classes[1] in layer)
        # An organ that is learned whole keeps its pixels, so the lesion takes them from its own background.
        donor = organ if plan.lesion_classes[0] in layer else lesion - layer.index(plan.lesion_classes[1])
        paint_lesions(batch.images, batch.shares, (organ, lesion, donor), plan, random)
    return batch


def _centres(labelled: Tensor, predicted: Tensor | None = None) -> list[Tensor]:
    """The centre maps times their weights, and the weights where these vary."""
    if predicted is None:
        return [labelled / PEAK, labelled[:, :0]]
    is_known = labelled != UNLABELLED
    weights = torch.where(is_known, 1, PSEUDO_LABEL_WEIGHT * (predicted != UNLABELLED))
    return [labelled.where(is_known, predicted) / PEAK * weights, weights]
