"""The parts that a report is made of. A part without a title continues the one before it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from PIL import Image

from nestseg.metrics.intervals import Estimate
from nestseg.report.charts import LineChart

Cell = str | int | float | Estimate | None


@dataclass(frozen=True)
class Paragraph:
    title: str
    text: str


@dataclass(frozen=True)
class Facts:
    title: str
    facts: Mapping[str, Cell]


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    sortable: bool = False


@dataclass(frozen=True)
class Figure:
    caption: str
    picture: Image.Image | LineChart


@dataclass(frozen=True)
class Gallery:
    """Figures side by side, as far as the screen allows."""

    title: str
    figures: Sequence[Figure]


Section = Paragraph | Facts | Table | Gallery


def cell_text(cell: Cell) -> str:
    if isinstance(cell, Estimate):
        spread = "" if cell.low == cell.high else f" ({cell_text(cell.low)} to {cell_text(cell.high)})"
        return cell_text(cell.mean) + spread
    if isinstance(cell, float):
        return f"{cell:.3f}" if abs(cell) < 10 else f"{cell:,.1f}"
    if isinstance(cell, int):
        return f"{cell:,}"
    return "–" if cell is None else str(cell)
