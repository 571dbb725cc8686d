"""Whether a picture looks like any of the training pictures, by its distance to the nearest of them.

Pictures of another kind often lie within the training range of each statistic alone, and not of all together.
"""

import base64
from collections.abc import Sequence

import numpy as np

SIDE, OCTAVES = 128, 4
FEWEST_PICTURES = 20
NEIGHBOURS, USUAL = 0.03, 0.98
"""The share of the training pictures that count as the nearest, and of those that must lie within reach."""
SMALL_SET = 10
"""The reach grows by this over the number of pictures, since a few understate the variety of their kind."""
TINY, LEAST_SPREAD = 1e-3, 0.02


def appearance(picture: np.ndarray) -> np.ndarray:
    """Statistics of (channels, rows, columns) that neither exposure nor a colour cast changes much."""
    step = max(min(picture.shape[1:]) // SIDE, 1)
    channels = picture[:, ::step, ::step].astype(np.float32)
    grey = _standardised(channels.mean(0))
    middle = grey[tuple(slice(side // 4, side - side // 4) for side in grey.shape)]
    found = [*np.quantile(grey, [0.02, 0.25, 0.5, 0.75, 0.98]), middle.mean()]
    found += [(_standardised(hue) * grey).mean() for hue in np.diff(channels[:3], axis=0)]
    for _ in range(OCTAVES):
        smooth = _blurred(grey)
        detail = grey - smooth
        size, strength = np.abs(detail).mean() + TINY, np.sqrt(np.square(detail).mean()) + TINY
        # How strong and how sparse the detail is, whether it is bright, and whether it lies in the light.
        found += [np.log(strength), np.log(size / strength)]
        found += [
            np.arcsinh((np.square(detail) * detail).mean() / strength**3),
            (np.abs(detail) * smooth).mean() / size,
        ]
        grey = smooth[::2, ::2]
    return np.array(found, "<f2")


def remembered(appearances: Sequence[np.ndarray]) -> tuple[str, float]:
    """The training pictures' statistics as text, and the distance from them that is still usual."""
    if len(appearances) < FEWEST_PICTURES:
        return "", 0.0
    known = np.array(appearances)
    own = [_distance(each, np.delete(known, at, 0)) for at, each in enumerate(known)]
    reach = float(np.quantile(own, USUAL)) * (1 + SMALL_SET / len(known))
    return base64.b64encode(known.tobytes()).decode(), round(reach, 3)


def distance(picture: np.ndarray, appearances: str) -> float:
    """From what `remembered` gave, in standard deviations."""
    own = appearance(picture)
    return _distance(own, np.frombuffer(base64.b64decode(appearances), own.dtype).reshape(-1, len(own)))


def _distance(own: np.ndarray, known: np.ndarray) -> float:
    known = known.astype(np.float32)
    distances = np.linalg.norm((known - own) / (known.std(0) + LEAST_SPREAD), axis=1)
    return float(np.sort(distances)[: max(round(NEIGHBOURS * len(known)), 3)].mean())


def _standardised(plane: np.ndarray) -> np.ndarray:
    return (plane - plane.mean()) / (plane.std() + TINY)


def _blurred(plane: np.ndarray) -> np.ndarray:
    """A binomial filter of five taps along both axes."""
    plane = np.pad(plane, 2, "symmetric")
    for _ in range(4):
        plane = plane[:-1] + plane[1:]
        plane = (plane[:, :-1] + plane[:, 1:]) / 4
    return plane
