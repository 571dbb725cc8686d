"""Measurements as the rows of objects.csv and cases.csv."""

import csv
import heapq
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from nestseg.errors import InputError
from nestseg.files import as_given, replacing, write_csv
from nestseg.labels import Segmentation
from nestseg.measuring.objects import ObjectMeasurement, measure_objects, on_slide, unit_of
from nestseg.scans import Scan

Row = dict[str, Any]


class Table(NamedTuple):
    """Rows are by column, and may bring columns of their own, as further channels do."""

    name: str
    columns: tuple[str, ...]
    optional: tuple[str, ...] = ()
    """Those of `columns` that are left out where no row has them."""
    order: Callable[[Row], Any] = itemgetter("case")

    def write(self, target: Path, rows: Sequence[Row]) -> None:
        self._write(target, lambda: rows)

    def merge(self, source: Path, target: Path, rows: Iterable[Row], replaced: Collection[str]) -> None:
        """Copy a table with more rows, and without those of `replaced` cases. It may exceed the memory."""
        added = sorted(rows, key=self.order)

        def merged() -> Iterable[Row]:
            kept = (row for row in self.read(source) if row["case"] not in replaced)
            return heapq.merge(kept, added, key=self.order)

        self._write(target, merged)

    def join(self, sources: Sequence[Path], target: Path, replaced: Collection[str]) -> None:
        """As `merge` by case, for files of millions of rows. Only the first loses its `replaced` cases."""
        with ExitStack() as stack:
            streams = (file.open(newline="", encoding="utf-8-sig", errors="replace") for file in sources)
            readers = [csv.reader(stack.enter_context(stream)) for stream in streams]
            headers = [next(reader, []) for reader in readers]
            header = self.header(dict.fromkeys(chain(*headers)))
            parts: list[Iterable[list[str]]] = [
                rows if own == header else map(partial(_rearranged, own, header), rows)
                for own, rows in zip(headers, readers, strict=True)
            ]
            parts[0] = (row for row in parts[0] if as_given(row[0]) not in replaced)
            with (
                replacing(target) as partial_file,
                partial_file.open("w", newline="", encoding="utf-8") as stream,
            ):
                csv.writer(stream).writerows(
                    chain([header], heapq.merge(*parts, key=lambda row: as_given(row[0])))
                )

    def read(self, source: Path) -> Iterator[Row]:
        """As text, without the empty cells. A missing file has no rows."""
        if not source.exists():
            return
        with source.open(newline="", encoding="utf-8-sig", errors="replace") as stream:
            header = next(rows := csv.reader(stream), None) or [*self.columns]
            for row in chain([header], rows):
                if header[:2] != [*self.columns[:2]] or len(row) != len(header) or not all(row[:2]):
                    remedy = "Move it away, or choose another --out"
                    raise InputError(source, "is not as nestseg wrote it", remedy)
                if row is not header:
                    yield {column: _read_cell(cell) for column, cell in zip(header, row, strict=True) if cell}

    def _write(self, target: Path, rows: Callable[[], Iterable[Row]]) -> None:
        header = self.header(dict.fromkeys(chain.from_iterable(dict.fromkeys(map(tuple, rows())))))
        write_csv(target, header, (map(row.get, header) for row in rows()))

    def stream(self, target: Path, rows: Iterator[Row]) -> None:
        """In one pass, so every row must have the columns of the first."""
        header = self.header(first := next(rows, {}))
        write_csv(target, header, (map(row.get, header) for row in chain(filter(None, [first]), rows)))

    def header(self, present: Collection[str]) -> list[str]:
        header = [column for column in self.columns if column in present or column not in self.optional]
        return header + [column for column in present if column not in self.columns]


SHAPE_COLUMNS = ("perimeter", "surface_area", "circularity", "sphericity", "eccentricity")
OBJECTS = Table("objects.csv", ("case", "class", *ObjectMeasurement._fields[1:-1]), ("frame", *SHAPE_COLUMNS))
CASES = Table(
    "cases.csv",
    ("case", "class", "class_name", "frame", "count", "area", "volume", "unit"),
    ("frame", "area", "volume"),
)
REGIONS = Table(
    "regions.csv",
    (
        "case",
        "region",
        "class",
        "class_name",
        "count",
        "area",
        "volume",
        "region_area",
        "region_volume",
        "unit",
    ),
    ("area", "volume", "region_area", "region_volume"),
)


def object_rows(case: str, found: Iterable[ObjectMeasurement]) -> list[Row]:
    return [
        {
            column: as_cell(value)
            for column, value in (
                *zip(OBJECTS.columns, (case, *each), strict=False),
                *each.intensities.items(),
            )
            if value is not None
        }
        for each in found
    ]


def measured_rows(
    case: str, image: Scan, mask: Segmentation, by_frame: bool = False
) -> tuple[list[Row], list[Row]]:
    """Those of objects.csv and of cases.csv. An undrawn class has no count, which is not 0."""
    found, by_frame = measure_objects(image, mask, by_frame), by_frame or image.has_time
    found = on_slide(found, image) if image.in_slide else found
    scan = image.frame(0) if by_frame else image
    size, sizes, unit = "volume" if scan.is_volume else "area", defaultdict(list), unit_of(scan)[0]
    for each in found:
        sizes[each.frame, each.class_value].append(getattr(each, size))
    rows = []
    for frame in range(image.shape[-1]) if by_frame else [None]:
        for index, entry in enumerate(mask.classes[1:], start=1):
            own = sizes[frame, entry.key]
            totals = {"count": len(own), size: as_cell(float(sum(own)))}
            row: Row = {"case": case, "class": entry.key, "class_name": entry.name, "unit": unit}
            row |= {"frame": frame} if by_frame else {}
            rows.append(row | (dict.fromkeys(totals) if index in mask.undrawn else totals))
    return object_rows(case, found), rows


def _rearranged(own: Sequence[str], header: Sequence[str], row: Sequence[str]) -> list[str]:
    cells = dict(zip(own, row, strict=False))
    return [cells.get(column, "") for column in header]


def _read_cell(cell: str) -> object:
    """A negative number must not be written back as text, which would give it an apostrophe."""
    return float(cell) if cell[0] == "-" else as_given(cell)


def as_cell(value: object) -> object:
    """Seven significant digits are what headers give a spacing. Counts of pixels keep all of theirs."""
    if isinstance(value, float):
        return value if value.is_integer() else float(f"{value:.7g}")
    return ("yes" if value else "no") if isinstance(value, bool) else value
