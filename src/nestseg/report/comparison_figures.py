"""The papers' figures: spread over runs, loss and validation curves, and masks side by side."""

import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from PIL import Image

from nestseg.files import replacing
from nestseg.metrics.comparison import Comparison, RunResult
from nestseg.report.overlays import Colours

COLOURS = ("#0072b2", "#d55e00", "#008661", "#b0508a", "#977000", "#333333")  # as in report.css
FIGURE_ENDINGS = ("png", "pdf")
DASHES = ("-", "--", ":", "-.")
WIDTH, TILE_INCHES, DOTS_PER_INCH = 5.2, 1.6, 200

Tiles = Mapping[str, Image.Image]
"""The pictures of one case, by their captions."""


def spread_figure(comparison: Comparison, key: str) -> Figure:
    """A dot for each run, over the mean and its interval."""
    figure, axes = _plot(max(0.8 + 0.32 * len(comparison.runs), 2.0))
    for place, variant in enumerate(comparison.runs):
        colour, scores = COLOURS[place % len(COLOURS)], [*comparison.run_scores(variant, key).values()]
        mean, low, high = comparison.score(variant, key, comparison.metric)
        if low is not None and high is not None:
            axes.plot([low, high], [place] * 2, color=colour, alpha=0.25, linewidth=9, solid_capstyle="butt")
        if mean is not None:
            axes.plot(mean, place, "|", color=colour, markersize=15)
        axes.plot(scores, [place] * len(scores), "o", color=colour, markersize=4)
    axes.set_yticks(range(len(comparison.runs)), [_plain(variant, 26) for variant in comparison.runs])
    axes.set(
        xlabel=f"Mean {comparison.scored_on} {comparison.metric_name}",
        ylim=(len(comparison.runs) - 0.5, -0.5),
    )
    axes.locator_params(axis="x", nbins=5)
    return figure


def curve_figure(
    comparison: Comparison, title: str, points: Callable[[RunResult], Sequence[tuple[int, float]]]
) -> Figure:
    """A line for each run, in its variant's style."""
    columns = 2 if max(map(len, comparison.runs)) <= 26 else 1
    figure, axes = _plot(2.7 + 0.22 * math.ceil(len(comparison.runs) / columns))
    handles = []
    for place, runs in enumerate(comparison.runs.values()):
        rounds, colour = divmod(place, len(COLOURS))
        for run in runs:
            (line,) = axes.plot(
                *np.reshape(points(run), (-1, 2)).T,
                color=COLOURS[colour],
                linestyle=DASHES[rounds % len(DASHES)],
                linewidth=1.2,
                marker="o" if len(points(run)) < 30 else "",
                markersize=3,
            )
        handles.append(line)
    axes.set(xlabel="Step", ylabel=title)
    axes.locator_params(axis="x", nbins=6, integer=True)
    names = [_plain(variant, 60) for variant in comparison.runs]
    figure.legend(handles, names, loc="outside lower center", ncols=columns, frameon=False)
    return figure


def mask_figure(cases: Sequence[Tiles], colours: Colours) -> Figure:
    """A row for each case, and a column for each variant."""
    figure = Figure((TILE_INCHES * len(cases[0]), TILE_INCHES * len(cases) + 0.7), layout="constrained")
    grid = figure.subplots(len(cases), len(cases[0]), squeeze=False)
    for row, tiles in zip(grid, cases, strict=True):
        for axes, tile in zip(row, tiles.values(), strict=True):
            axes.imshow(tile)
            axes.set_axis_off()
    for axes, caption in zip(grid[0], cases[0], strict=True):
        axes.set_title(_plain(caption, 20), fontsize=9)
    key = [Patch(fc=f"#{bytes(colour).hex()}", ec="grey", label=name) for name, colour in colours.items()]
    figure.legend(handles=key, loc="outside lower center", ncols=min(len(key), 4), frameon=False, fontsize=6)
    return figure


def save_figure(figure: Figure, folder: Path, name: str) -> Image.Image:
    """Write NAME.png and NAME.pdf, and return the picture."""
    for ending in FIGURE_ENDINGS:
        with replacing(folder / f"{name}.{ending}") as partial:
            figure.savefig(partial, dpi=DOTS_PER_INCH)
    with Image.open(folder / f"{name}.png") as picture:
        return picture.convert("RGB")


def _plot(height: float) -> tuple[Figure, Axes]:
    figure = Figure((WIDTH, height), layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#dce1e8")
    return figure, axes


def _plain(text: str, line_length: int) -> str:
    """Wrapped, and never read as a formula."""
    return textwrap.fill(text, line_length).replace("$", r"\$")
