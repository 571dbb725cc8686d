"""The image's values within each object."""

import numpy as np

from nestseg.measuring.chords import Chords

STATISTICS = ("mean", "std", "min", "max")
ENDS = (np.fmin, np.fmax)


def channel_labels(names: tuple[str, ...], count: int) -> list[str]:
    """What follows `mean_intensity` in each channel's column: its name, or else its number."""
    if count == 1:
        return [""]
    are_usable = all(names) and len(set(names)) == count
    return [f"_{label}" for label in (names if are_usable else range(1, count + 1))]


def intensity_columns(
    samples: np.ndarray, offsets: np.ndarray, order: np.ndarray, chords: Chords, labels: list[str]
) -> dict[str, np.ndarray]:
    """Statistics of the finite values. An object without any gets NaN.

    `samples` is (voxels, channels), with a chord starting at each of `offsets`. `order` sorts those as
    `chords` has them.
    """

    def over_objects(reduce: np.ufunc, values: np.ndarray, dtype: type | None = None) -> np.ndarray:
        return reduce.reduceat(reduce.reduceat(values, offsets, dtype=dtype)[order], chords.starts)

    owners, lengths = np.empty((2, len(order)), int)
    owners[order], lengths[order] = chords.owners, chords.lengths
    columns, totals, counts = dict[str, np.ndarray](), [], []
    with np.errstate(invalid="ignore"):
        for label, values in zip(labels, samples.T, strict=True):
            count, known = chords.voxels, values
            if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
                count = over_objects(np.add, finite, float)
                values, known = np.where(finite, values, np.nan), np.where(finite, values, 0)
            total = over_objects(np.add, known, float)
            squares = np.repeat((total / count)[owners], lengths)
            squares -= values
            squares *= squares
            if known is not values:
                np.nan_to_num(squares, copy=False)
            spread = np.sqrt(over_objects(np.add, squares) / count)
            found = total / count, spread, *(over_objects(end, values).astype(float) for end in ENDS)
            columns |= {
                f"{name}_intensity{label}": each for name, each in zip(STATISTICS, found, strict=True)
            }
            totals.append(total)
            counts.append(count)
        return {"mean_intensity": np.sum(totals, 0) / np.sum(counts, 0)} | columns
