"""Line charts, laid out here and drawn as SVG: importing a plotting library would cost training a second."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

LEFT, RIGHT, TOP, BOTTOM = 52, 376, 10, 200  # the plot, within the template's 400×240 view
MOST_POINTS = 400


@dataclass(frozen=True)
class LineChart:
    x_label: str
    x_ticks: dict[str, float]
    y_ticks: dict[str, float]
    lines: dict[str, list[list[float]]]


def line_chart(
    x_label: str, series: Mapping[str, Sequence[tuple[float, float]]], x_covers: Sequence[float] = ()
) -> LineChart:
    """Lay out named lists of (x, y). Points that are not finite are left out; long lines are averaged.

    The x axis also covers `x_covers`, so that charts side by side can share it.
    """
    lines = {name: _thinned(points) for name, points in series.items()}
    everything = np.concatenate([np.empty((0, 2)), *lines.values()])
    x_ticks, y_ticks = _ticks(np.append(everything[:, 0], x_covers)), _ticks(everything[:, 1])
    x_places, y_places = np.linspace(LEFT, RIGHT, len(x_ticks)), np.linspace(BOTTOM, TOP, len(y_ticks))
    placed = {
        name: np.c_[np.interp(line[:, 0], x_ticks, x_places), np.interp(line[:, 1], y_ticks, y_places)]
        for name, line in lines.items()
    }
    return LineChart(
        x_label,
        x_ticks={f"{tick:,g}": place for tick, place in zip(x_ticks, x_places.tolist(), strict=True)},
        y_ticks={f"{tick:,g}": place for tick, place in zip(y_ticks, y_places.tolist(), strict=True)},
        lines={name: line.round(1).tolist() for name, line in placed.items()},
    )


def _thinned(points: Sequence[tuple[float, float]]) -> np.ndarray:
    line = np.array(points, float).reshape(-1, 2)
    line = line[np.isfinite(line).all(axis=1)]
    if len(line) <= MOST_POINTS:
        return line
    return np.array([part.mean(axis=0) for part in np.array_split(line, MOST_POINTS)])


def _ticks(values: np.ndarray) -> np.ndarray:
    """Round numbers that enclose the values."""
    low, high = (values.min(), values.max()) if len(values) else (0, 1)
    if np.isclose(low, high):
        low, high = low - 0.1 * (abs(low) or 1), high + 0.1 * (abs(high) or 1)
    rough = (high - low) / 6
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(rough))
    step = steps[steps >= rough][0]
    return np.arange(np.floor(low / step), np.ceil(high / step) + 1) * step + 0.0  # never "-0"
