"""The distribution of the training cases, and in words how a new scan lies out of it."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from nestseg.inference.appearance import appearance, distance, remembered
from nestseg.model.description import Familiar, Preprocessing
from nestseg.model.intensities import in_hounsfield_units
from nestseg.model.preprocessing import affine_spacing, oriented_shape, stated_spacing
from nestseg.scans import Scan

SAMPLED_SIDE = 128
MARGIN = 0.25
"""How far past the training cases' range, as a share of that range, a statistic may lie."""
LEAST_MARGIN = 0.05
FEW_CASES = 12
"""The range of fewer cases than this understates that of their kind, so their margin is wider."""
SIZE_FACTOR, COARSE_FACTOR = 1.5, 2.0
"""By how much a scan may be larger or smaller than any training case, and its pixels coarser."""
GREY, COLOURED = 0.02, 0.4
GLOW, ALIKE_CHANNELS = 2.0, 0.7


def learn_distribution(cases: Iterable[tuple[Scan, np.ndarray]], recipe: Preprocessing) -> Familiar:
    """From training scans, each with its working image. A few hundred are enough."""
    rows, traits, appearances, modalities = [], [], [], set()
    for scan, image in cases:
        rows.append(_statistics(image))
        traits.append(_traits(scan, image, recipe))
        modalities.add(_modality(scan))
        # A volume's slices differ too much, as do the views of a model that searches for its scale.
        if not recipe.volume and not recipe.object_size:
            appearances.append(appearance(image[:, 0]))
    packed, reach = remembered(appearances)
    low, high = np.min(rows, 0), np.max(rows, 0)
    margin = np.maximum(MARGIN * (high - low), LEAST_MARGIN) * max(FEW_CASES / len(rows), 1)
    seen = {name: [round(each[name], 4) for each in traits] for name in traits[0]}
    return Familiar(
        low=(low - margin).round(4).tolist(),
        high=(high + margin).round(4).tolist(),
        traits={name: (min(values), max(values)) for name, values in seen.items()},
        modalities=tuple(sorted(modalities)),
        appearances=packed,
        reach=reach,
    )


def differences(
    scan: Scan, image: np.ndarray, recipe: Preprocessing, training: Familiar | None
) -> Iterator[str]:
    """Each way in which a scan, with its working image, is unlike the training data."""
    yield from _lost_spacing(scan, recipe)
    if (scan.channels, recipe.channels) == (3, 1) and _is_coloured(scan):
        yield "it is in colour, and the training pictures are grey (choose a channel with --channels)"
    if training is None:
        return
    modality, known = _modality(scan), set(training.modalities) - {""}
    # Files that name no modality may be of any, but for colour pictures, which are never CT or MRI.
    is_photographed = training.traits.get("colour", (0, 0))[1] > GREY
    if modality and modality not in known and (known or (is_photographed and modality in ("CT", "MR"))):
        yield f"it is {modality}, and the training data is {' and '.join(sorted(known)) or 'not'}"
    if training.traits:
        yield from _unlike_traits(_traits(scan, image, recipe), training.traits, recipe)
    found = _statistics(image)
    outside = (found < training.low) | (found > training.high)
    tones = 3 * len(image)
    if outside[:tones].any():
        yield "its intensities are spread unlike those of any training case"
    if outside[tones:].any():
        is_smoother = (found < training.low)[tones:].any()
        yield f"it is {'smoother' if is_smoother else 'noisier or finer in detail'} than any training case"
    if training.reach and not outside.any() and distance(image[:, 0], training.appearances) > training.reach:
        yield "its tones and textures resemble few or none of the training pictures"


def _lost_spacing(scan: Scan, recipe: Preprocessing) -> Iterator[str]:
    if not recipe.spacing or recipe.counts_voxels:
        return
    own, is_stated = affine_spacing(scan, recipe), stated_spacing(scan, recipe) is not None
    if recipe.pixel_size and not is_stated:
        yield "it states no voxel size, so the training scans' was assumed (give --pixel-size)"
    elif not is_stated or np.array_equal(abs(np.asarray(scan.affine)), np.eye(4)):
        # Format version 1 kept only the working spacing: the scans' own, made no finer than some length.
        usual = recipe.pixel_size or recipe.spacing
        if not np.allclose(own if recipe.pixel_size else np.maximum(own, min(usual)), usual, 0.2):
            yield "its voxel size seems to have been lost, as it differs from training (give --pixel-size)"


def _unlike_traits(
    found: dict[str, float], seen: dict[str, tuple[float, float]], recipe: Preprocessing
) -> Iterator[str]:
    for side in ("width", "depth"):
        if side in seen:
            # How many slices a scan covers varies more than how wide they are.
            (low, high), factor = seen[side], SIZE_FACTOR ** (1 if side == "width" else 2)
            if found[side] > high * factor:
                yield f"its {side} is {found[side] / high:.2g} times the greatest in training"
            elif found[side] < low / factor:
                yield f"its {side} is {found[side] / low:.2g} times the least in training"
    if (coarser := found["enlargement"] / max(seen.get("enlargement", [np.inf])[-1], 1)) > COARSE_FACTOR:
        yield f"its pixels are {coarser:.2g} times as coarse as the coarsest that the model has seen"
    if "colour" in seen and found["colour"] < GREY / 10 and seen["colour"][0] > GREY:
        yield "it is grey, and the training pictures are in colour"
    if "likeness" in seen and found["likeness"] < min(seen["likeness"][0] - 0.2, ALIKE_CHANNELS):
        yield "its channels show different things, unlike in training (choose one with --channels)"


def _traits(scan: Scan, image: np.ndarray, recipe: Preprocessing) -> dict[str, float]:
    """Sizes are at the working resolution, so that they compare extents where the pixel size is known."""
    own, working = oriented_shape(scan, recipe), image.shape[1:]
    traits = {
        "width": math.sqrt(working[1] * working[2]),
        "enlargement": max(new / old for new, old in zip(working, own, strict=True)),
    }
    if recipe.volume:
        traits["depth"] = working[0]
    elif len(image) == 3:
        channels = _sample(image).reshape(3, -1)
        traits["colour"] = float(np.ptp(channels, axis=0).mean())
        # Fluorescence is skewed: a few things glow on a dark ground. Each stain has its own pattern.
        darkest, middle, brightest = np.quantile(channels, [0.005, 0.5, 0.995], 1)
        glowing = channels[brightest - middle > GLOW * (middle - darkest)]
        traits["likeness"] = float(np.min(np.corrcoef(glowing))) if len(glowing) > 1 else 1.0
    return traits


def _is_coloured(picture: Scan) -> bool:
    """More than by a tint or a coloured caption."""
    pixels = _sample(np.moveaxis(picture.array, 2, 0)[:, None]).reshape(3, -1)
    return bool(np.median(np.ptp(pixels, axis=0)) > COLOURED * pixels.std())


def _modality(scan: Scan) -> str:
    if scan.modality in (None, "OT", "SC"):
        return "CT" if scan.channels == 1 and in_hounsfield_units(scan) else ""
    return str(scan.modality)


def _statistics(image: np.ndarray) -> np.ndarray:
    """For each channel of a working image: three quantiles, and roughness along both axes of a plane."""
    sample = _sample(image)
    roughness = [np.sqrt(np.abs(_sample(image, axis) - sample).mean((1, 2, 3))) for axis in (2, 3)]
    return np.concatenate([*np.quantile(sample, [0.05, 0.5, 0.95], (1, 2, 3)), *roughness])


def _sample(image: np.ndarray, shifted_axis: int | None = None) -> np.ndarray:
    """Evenly spread pixels, or their next neighbours along an axis."""

    def along(axis: int) -> slice:
        side = image.shape[axis]
        first = int(axis == shifted_axis and side > 1)
        return slice(first, max(side - 1, 1) + first, max(side // SAMPLED_SIDE, 1))

    return image[:, :: max(image.shape[1] // 8, 1), along(2), along(3)].astype(np.float32, order="C")
