"""What one object of a volume looks like, learned in a moment from the slices on which it is outlined."""

import numpy as np
from scipy import ndimage

from nestseg.painting.prompts.shapes import radius
from nestseg.painting.prompts.slices import resized
from nestseg.painting.prompts.views import View

GREYS = np.linspace(0, 255, 12, dtype=np.float32)
RIDGE, SAMPLES = 0.03, 150


class Appearance:
    """A ridge regression on the encoders' features and the grey value."""

    def __init__(self, outlined: list[tuple[View, np.ndarray, np.ndarray]]) -> None:
        """Each view comes with the object's cells, and with cells that count for more."""
        random, samples, signs, weights = np.random.default_rng(0), [], [], []
        for view, mask, stressed in outlined:
            maps = _feature_maps(view)
            near = ndimage.maximum_filter(mask | stressed, 2 * int(radius(mask | stressed) / 2) + 5)
            for group, weight in ((mask, 1), (near & ~mask, 1), (~near, 0.3), (stressed, 0.5)):
                if group.any():
                    cells = np.argwhere(group)[random.integers(group.sum(), size=SAMPLES)]
                    samples.append(np.hstack([each[*(cells * len(each) // group.shape).T] for each in maps]))
                    signs.append(np.where(mask[*cells.T], 1, -1))
                    weights += [weight / SAMPLES] * SAMPLES
        weighed = np.vstack(samples).T * weights
        gram = weighed @ np.vstack(samples) + RIDGE * np.eye(len(weighed))
        self._weights = np.linalg.solve(gram, weighed @ np.hstack(signs)).astype(np.float32)

    def field(self, view: View) -> np.ndarray:
        """1 where it looks like the object, and −1 where like its surroundings."""
        maps = _feature_maps(view)
        parts = np.split(self._weights, np.cumsum([each.shape[2] for each in maps])[:-1])
        scores = [resized(each @ part, view.grid) for each, part in zip(maps, parts, strict=True)]
        return np.clip(np.sum(scores, 0), -1, 1)


def _feature_maps(view: View) -> list[np.ndarray]:
    """Square, with the features last and of about unit length."""
    features = view.features
    tensors = [each[0].permute(1, 2, 0) for each in features.embeddings[:2]] + [features.semantics[..., 1::3]]
    maps = [each.float().cpu().numpy() for each in tensors]
    grey = resized(view.picture.mean(2), maps[0].shape)
    greys = np.exp(-np.minimum(((grey[..., None] - GREYS) / GREYS[1]) ** 2, 20))
    return [*(each / np.sqrt((each**2).sum(2).mean() + 1e-9) for each in maps), greys]
