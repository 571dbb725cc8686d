"""Synthetic masks that are hard to outline, and ways to look at what was read."""

from types import SimpleNamespace

import numpy as np
import shapely
from scipy import ndimage

from nestseg.formats import read_outlines
from nestseg.labels import MaskClass
from nestseg.scans import Scan

CLASSES = (
    MaskClass(value=0),
    MaskClass(value=7, name="Lébér <b>/\\ 中😀", colour=(1, 2, 3)),
    MaskClass(value=255),
    MaskClass(value=9, name="rib 1"),
)
VALUES = np.array([entry.value for entry in CLASSES])


def hard_labels(seed, shape=(23, 31)):
    """Noise, which has single pixels, corners that touch and borders, around an island in a hole."""
    random = np.random.default_rng(seed)
    noise = ndimage.gaussian_filter(random.normal(size=shape), seed % 3 * 0.6)
    labels = np.digitize(noise, np.quantile(noise, [0.25, 0.45 + 0.1 * (seed % 5)])).astype(np.uint8)
    for ring, value in enumerate((1, 0, 1, 2, 0)):
        labels[2 + ring : 11 - ring, 3 + ring : 12 - ring] = value
    return labels


def touching_objects(labels, seed):
    """Objects that touch, and that lie in several pieces."""
    cells = np.random.default_rng(seed).integers(1, 9, [-(-length // 5) for length in labels.shape])
    cells = np.kron(cells, np.ones([5] * labels.ndim, int))[tuple(map(slice, labels.shape))]
    return (cells * 10 + labels) * (labels > 0)


def picture(rows=40, columns=50, **fields):
    return Scan(np.zeros((rows, columns), np.uint8), **fields)


def drawn(path, scan):
    (outlines,) = read_outlines(path)
    return listed(outlines.segmentation(scan))


def listed(segmentation):
    """Each object or class that has pixels, in the file's order."""
    regions = sorted(segmentation.regions(), key=lambda region: region.number or region.class_index)
    return [
        SimpleNamespace(**region._asdict(), **dict(segmentation.classes[region.class_index]))
        for region in regions
    ]


def whole(segment, scan):
    mask = np.zeros(scan.shape, bool)
    mask[segment.box] = segment.inside
    return mask


def in_values(segments, scan):
    return sum(segment.value * whole(segment, scan) for segment in segments)


def same_objects(segments, objects, scan):
    found = {whole(segment, scan).tobytes() for segment in segments if segment.inside.size}
    return found == {(objects == number).tobytes() for number in np.unique(objects) if number}


def covered(geometry, shape):
    """By shapely: the pixels whose centres are inside."""
    y, x = np.mgrid[: shape[0], : shape[1]] + 0.5
    return shapely.contains_xy(geometry, x, y)


def agrees(mask, geometry):
    """Centres that lie on an edge may go either way."""
    centres = np.argwhere(mask != covered(geometry, mask.shape))[:, ::-1] + 0.5
    return shapely.dwithin(geometry.boundary, shapely.points(centres), 1e-6).all()


def dice(one, other):
    return 2 * (one & other).sum() / (one.sum() + other.sum())
