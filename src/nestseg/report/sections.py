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
class Details:
    title: str
    details: Mapping[str, Cell]


@dataclass(frozen=True)
class ColourKey:
    title: str
    label: str
    colours: Mapping[str, tuple[int, ...]]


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


Section = Paragraph | Details | ColourKey | Table | Gallery


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def listed(things: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(things[:-1]), *things[-1:]]))


def cell_text(cell: Cell) -> str:
    if isinstance(cell, Estimate):
        mean, low, high = (_decimal(value, like=cell.mean) for value in cell)
        return mean if cell.low is None else f"{mean} ({low} to {high})"
    if isinstance(cell, float):
        return f"{cell:.2g}" if 0 < abs(cell) < 0.0005 else _decimal(cell, like=cell)
    if isinstance(cell, int):
        return f"{cell:,}"
    return "–" if cell is None else str(cell)


def _decimal(value: float | None, like: float | None) -> str:
    if value is None or like is None:
        return cell_text(None)
    return f"{value:z.3f}" if abs(like) < 10 else f"{value:z,.1f}"
