"""Finding the images that are copies of one another: mirrored, turned, resized, re-compressed or brightened.

An image's fine detail is sampled on rings round its centre, where a turn is a shift and a mirror a reversal.
The rings' spectra are blind to both, and so pick a few candidates. Their correlation at the best angle
decides. Detail tells apart the images that only look alike, as it is as strong in faint places as in bold.
"""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from PIL import Image
from scipy import fft, ndimage, sparse

from nestseg.scans import Scan

SIDE, RINGS, ANGLES = 64, 26, 128
RADII = np.linspace(3, SIDE / 2 - 3, RINGS, dtype=np.float32)
CIRCLES = np.outer(RADII, np.exp(2j * np.pi * np.arange(ANGLES) / ANGLES)) + (SIDE - 1) / 2 * (1 + 1j)
FAINTEST = 0.006
"""Of the image's range. Fainter detail is rounding, and the noise of compression."""
LEAST_CORRELATION = 0.8
SPARSE = 0.23
"""The share of a view that detail covers, by its second and fourth moments. Noise gives a third."""
CANDIDATES, AT_ONCE = 4, 64


def thumbnails(image: Scan) -> np.ndarray:
    """All that `find_copies` needs of an image: views × `RINGS` × `ANGLES`. A blank view is left out."""
    views = [_rings(square) for square in _squares(image) if np.ptp(square)]
    return np.array(views, np.int8).reshape(-1, RINGS, ANGLES)


def find_copies(images: Sequence[np.ndarray]) -> list[tuple[int, int]]:
    """From each image's `thumbnails`, enough pairs of positions to connect every image with its copies."""
    owners = np.repeat(np.arange(len(images)), [len(views) for views in images])
    if not len(owners):
        return []
    views = np.concatenate(images)
    keys = np.concatenate([_keys(views[at : at + AT_ONCE]) for at in range(0, len(views), AT_ONCE)])
    keys = _unit(keys - keys.mean(axis=0))
    pairs: list[tuple[int, int]] = []
    groups, open_views = owners, np.arange(len(views))
    # Where copies fill a view's candidates, it looks again beyond them.
    while len(open_views):
        full = []
        for own in np.split(open_views, range(AT_ONCE, len(open_views), AT_ONCE)):
            others = _nearest(keys, own, groups)
            same = _are_copies(views[own], views[others]) & (groups[others] != groups[own, None])
            pairs += zip(owners[own[same.nonzero()[0]]].tolist(), owners[others[same]].tolist(), strict=True)
            full.append(own[same.all(axis=1)])
        groups, open_views = np.array(connected(len(images), pairs))[owners], np.concatenate(full)
    return pairs


def connected(count: int, pairs: Sequence[tuple[int, int]]) -> list[int]:
    """Equal numbers for the positions that `pairs` connect, counted in the order of first appearance."""
    ends = np.array(pairs, int).reshape(-1, 2).T
    graph = sparse.coo_array((np.ones(len(pairs)), tuple(ends)), (count, count))
    return sparse.csgraph.connected_components(graph, directed=False)[1].tolist()


def _squares(image: Scan) -> Iterator[np.ndarray]:
    """A volume's three middle slices. A picture whole, as it may be stretched, and its middle, as turned."""
    if image.is_volume:
        for axis, length in enumerate(image.shape):
            if min(image.shape[:axis] + image.shape[axis + 1 :]) >= SIDE / 2:
                middle = np.moveaxis(image.array, axis, 0)[(length - 1) // 2 : length // 2 + 1]
                yield _resized(_grey(middle.mean(axis=0, dtype=np.float32)))
    elif min(image.shape) >= SIDE / 2:
        grey = _grey(image.array)
        yield _resized(grey)
        if grey.width != grey.height:
            left, top = ((side - min(grey.size)) / 2 for side in grey.size)
            yield _resized(grey, (left, top, grey.width - left, grey.height - top))


def _grey(plane: np.ndarray) -> Image.Image:
    if plane.dtype == np.uint8 and plane.shape[2:] in ((), (3,)):
        return Image.fromarray(plane).convert("L")
    grey = plane.mean(axis=2, dtype=np.float32) if plane.ndim == 3 else plane.astype(np.float32)
    return Image.fromarray(np.nan_to_num(grey, copy=False, posinf=0, neginf=0))


def _resized(grey: Image.Image, box: tuple[float, float, float, float] | None = None) -> np.ndarray:
    larger = grey.resize((2 * SIDE, 2 * SIDE), Image.Resampling.BILINEAR, box, reducing_gap=2)
    square = np.asarray(larger.convert("F").resize((SIDE, SIDE), Image.Resampling.BOX))
    return _equalised(square) if grey.mode == "F" and np.ptp(square) else square


def _equalised(square: np.ndarray) -> np.ndarray:
    """Beyond 8 bits, padding and air are so dark that all within a body would count as faint."""
    shares = (square - square.min()) / np.ptp(square)
    _, levels, counts = np.unique(shares.round(5), return_inverse=True, return_counts=True)
    return (shares + (counts.cumsum() - counts / 2)[levels] / square.size).astype(np.float32)


def _rings(square: np.ndarray) -> np.ndarray:
    square = (square - square.min()) / np.ptp(square)
    detail = _blurred(square, 0.7) - _blurred(square, 1.6)
    detail /= np.sqrt(_blurred(detail**2, 2.5) + FAINTEST**2)
    rings = ndimage.map_coordinates(detail, (CIRCLES.imag, CIRCLES.real), order=1)
    rings -= rings.mean(axis=1, keepdims=True)  # a round field of view is in every picture
    rings *= np.sqrt(RADII)[:, None]  # so that equal areas count equally
    return np.rint(127 * rings / (np.abs(rings).max() or 1))


def _blurred(square: np.ndarray, sigma: float) -> np.ndarray:
    return _gaussian(sigma) @ square @ _gaussian(sigma).T


@cache
def _gaussian(sigma: float) -> np.ndarray:
    """As a matrix, which at this size is several times as fast as a filter."""
    return ndimage.gaussian_filter1d(np.eye(SIDE, dtype=np.float32), sigma, axis=0)


def _keys(views: np.ndarray) -> np.ndarray:
    spectra = np.abs(fft.rfft(views[:, ::2].astype(np.float32))[..., 1:17])
    return _unit(_unit(spectra).reshape(len(views), -1))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-12)


def _nearest(keys: np.ndarray, own: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each of the `own` views, the most similar ones of other groups."""
    similarities, nearest = keys[own] @ keys.T, []
    similarities[groups[own, None] == groups] = -2
    for _ in range(CANDIDATES):
        nearest.append(similarities.argmax(axis=1))
        similarities[np.arange(len(own)), nearest[-1]] = -2
    return np.stack(nearest, axis=1)


def _are_copies(own: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each view and each of its candidates.

    Two images of one plain shape can agree by chance, above all when they may be turned freely. So where
    detail is sparse they must agree more closely, in their bold detail, which compression spares.
    """
    first, second = own[:, None].astype(np.float32), others.astype(np.float32)
    same = _correlations(first, second).max(axis=-1) >= LEAST_CORRELATION
    rows, columns = same.nonzero()
    first, second = (views * np.abs(views) for views in (first[rows, 0], second[rows, columns]))
    coverage = np.abs(first).mean(axis=(1, 2)) ** 2 / (first**2).mean(axis=(1, 2))
    bold = _correlations(first, second)
    is_close = (bold[:, :: bold.shape[1] // 4].max(axis=1) >= 0.95) | (bold.max(axis=1) >= 0.985)
    same[rows, columns] = is_close | (coverage >= SPARSE)
    return same


def _correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """At each angle, mirrored or not."""
    first, second = (
        fft.rfft(views / np.linalg.norm(views, axis=(-2, -1), keepdims=True).clip(min=1))
        for views in (first, second)
    )
    products = np.stack([(first * second.conj()).sum(axis=-2), (first * second).sum(axis=-2)])
    return 4 * fft.irfft(products, 4 * ANGLES).max(axis=0)
