"""How far a prediction is to be distrusted."""

from collections.abc import Iterable

import numpy as np

from nestseg.model.description import Familiar

SAMPLED_SIDE = 128
MARGIN = 0.25
"""How far past the training cases' range, as a share of that range, a statistic may lie."""
LEAST_MARGIN = 0.05


class DoubtMeter:
    """Sums up the Dice that each class would get if the probabilities were the truth."""

    def __init__(self, classes: int) -> None:
        self.shared, self.predicted, self.expected = np.zeros((3, classes - 1))

    def add(self, chances: np.ndarray, labels: np.ndarray) -> None:
        for row, chance in enumerate(chances):
            inside = labels == row + 1
            self.shared[row] += chance[inside].sum()
            self.predicted[row] += np.count_nonzero(inside)
            # The faint haze over a large background is no sign of a missed object.
            self.expected[row] += chance[chance > 0.05].sum()

    @property
    def doubt(self) -> float:
        total = self.predicted + self.expected
        dice = (2 * self.shared + 1) / (total + 1)
        return float(np.clip(1 - dice[total > 0].mean(), 0, 1)) if total.any() else 0.0


def statistics(image: np.ndarray) -> np.ndarray:
    """For each channel of a working image: three quantiles, and roughness along both axes of a plane."""
    depth, height, width = image.shape[1:]
    rows, columns = (slice(0, max(n - 1, 1), max(n // SAMPLED_SIDE, 1)) for n in (height, width))
    planes = image[:, :: max(depth // 8, 1)]
    sample = planes[..., rows, columns].astype(np.float32)
    shifted = (np.roll(planes, -1, axis)[..., rows, columns] for axis in (2, 3))
    roughness = [np.sqrt(np.abs(neighbour - sample).mean((1, 2, 3))) for neighbour in shifted]
    return np.concatenate([*np.quantile(sample, [0.05, 0.5, 0.95], (1, 2, 3)), *roughness])


def familiar_range(images: Iterable[np.ndarray]) -> Familiar:
    seen = np.stack([statistics(image) for image in images])
    low, high = seen.min(0), seen.max(0)
    margin = np.maximum(MARGIN * (high - low), LEAST_MARGIN)
    return Familiar(low=(low - margin).round(4).tolist(), high=(high + margin).round(4).tolist())


def is_unfamiliar(image: np.ndarray, familiar: Familiar | None) -> bool:
    if familiar is None:
        return False
    found = statistics(image)
    return bool((found < familiar.low).any() or (found > familiar.high).any())
