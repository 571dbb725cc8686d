"""Seeded random segmentations, and what two of them must share to be the same."""

import numpy as np

from nestseg.labels import MaskClass, Region, Segmentation, class_colours

NAMES = ("liver", "Left lung", "tumour 2", "Läsion", "a/b: c", "=1+1", "<b>x</b>", "L1", "x|y~z", "細胞")
CONTEXTS = "Segmentation category and type - DICOM master list", "Anatomic codes - DICOM master list"
CODES = tuple(
    f"{CONTEXTS[0]}~{concepts}~{CONTEXTS[1]}~{region}"
    for concepts, region in (
        ("SCT^123037004^Anatomical Structure~SCT^10200004^Liver~^^", "^^~^^"),
        ("SCT^123037004^Anatomical Structure~SCT^39607008^Lung~SCT^7771000^Left", "^^~^^"),
        ("SCT^49755003^Morphologically Altered Structure~SCT^4147007^Mass~^^", "SCT^64033007^Kidney~^^"),
    )
)


def random_segmentation(seed, grid, **forced):
    """Boxes with holes on `grid`. Each feature is there by chance, unless it is forced on or off.

    The features: objects, overlaps, unlabelled, undrawn, gaps, names, colours and codes.
    """
    random = np.random.default_rng(seed)
    features = ("objects", "overlaps", "unlabelled", "undrawn", "gaps", "names", "colours", "codes")
    assert forced.keys() <= set(features)
    has = {
        feature: random.random() < (0.25 if feature == "undrawn" else 0.5) for feature in features
    } | forced
    count = int(random.integers(2 if has["undrawn"] or has["overlaps"] else 1, 5)) + has["undrawn"]
    values = np.sort(random.choice(np.arange(1, 250), count, False)) if has["gaps"] else range(1, count + 1)
    names = random.permutation(NAMES).tolist()
    classes = [MaskClass(value=0)] + [
        MaskClass(
            value=int(value),
            name=names[at] if has["names"] else None,
            colour=tuple(random.integers(1, 256, 3).tolist()) if has["colours"] else None,
            code=CODES[at % len(CODES)] if has["codes"] and at != 1 else None,
        )
        for at, value in enumerate(values)
    ]
    undrawn = (int(random.integers(1, count + 1)),) if has["undrawn"] else ()
    drawn = [index for index in range(1, count + 1) if index not in undrawn]
    unlabelled = _patch(random, grid.shape) if has["unlabelled"] else np.zeros(grid.shape, bool)
    if has["objects"]:
        numbers = random.choice(np.arange(1, 400), random.integers(2, 9), False).tolist()
        parts = [(int(random.choice(drawn)), number) for number in numbers]
    else:
        parts = [(index, 0) for index in drawn if index in drawn[:2] or random.random() < 0.8]
    taken, masks = unlabelled.copy(), []
    for _ in parts:
        inside = _patch(random, grid.shape)
        if not has["objects"]:
            inside |= _patch(random, grid.shape)
        masks.append(inside & ~(unlabelled if has["overlaps"] else taken))
        taken |= inside
    spot = np.unravel_index(random.choice(np.flatnonzero(~unlabelled)), grid.shape)
    for at, mask in enumerate(masks):
        mask[spot] = at == 0 or (at == 1 and has["overlaps"])
    box = tuple(slice(0, length) for length in grid.shape)
    regions = [Region(index, box, mask, number) for (index, number), mask in zip(parts, masks, strict=True)]
    regions = sorted((each for each in regions if each.inside.any()), key=lambda each: -each.inside.sum())
    made = Segmentation.from_regions(grid, classes, regions)
    gaps = unlabelled if has["unlabelled"] else None
    return Segmentation(grid, made.classes, made.layers, made.object_classes, gaps, undrawn)


def _patch(random, shape):
    sizes = [int(random.integers(1, max(length // 2, 1) + 1)) for length in shape]
    starts = [int(random.integers(0, length - size + 1)) for length, size in zip(shape, sizes, strict=True)]
    patch = np.zeros(shape, bool)
    patch[tuple(slice(s, s + size) for s, size in zip(starts, sizes, strict=True))] = (
        random.random(sizes) < 0.9
    )
    patch[tuple(starts)] = True
    return patch


def contents(segmentation):
    """Each part of a segmentation in a form that `==` compares, whatever the order of classes and layers."""
    classes, unlabelled = segmentation.classes, segmentation.unlabelled
    drawn = [index for index in range(1, len(classes)) if index not in segmentation.undrawn]
    colours, objects = class_colours(classes), {}
    for region in segmentation.regions() if segmentation.has_objects else ():
        whole = np.zeros(segmentation.shape, bool)
        whole[region.box] = region.inside
        objects[region.number] = classes[region.class_index].value, np.flatnonzero(whole).tolist()
    return {
        "masks": {classes[index].value: np.flatnonzero(segmentation.mask(index)).tolist() for index in drawn},
        "objects": objects,
        "names": {classes[index].value: classes[index].name for index in drawn},
        "colours": {classes[index].value: colours[index] for index in drawn},
        "codes": {classes[index].value: classes[index].code for index in drawn},
        "unlabelled": [] if unlabelled is None else np.flatnonzero(unlabelled).tolist(),
        "undrawn": {classes[index].value for index in segmentation.undrawn},
    }
