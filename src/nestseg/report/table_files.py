"""Tables as Markdown and CSV. Users' text stays text in each."""

import re
from collections.abc import Sequence
from pathlib import Path

from nestseg.files import write_csv
from nestseg.metrics.intervals import Estimate
from nestseg.report.sections import Cell, Table, cell_text


def as_markdown(table: Table) -> str:
    def line(cells: Sequence[Cell]) -> str:
        texts = (re.sub(r"[\\|`*_\[<&$~]", r"\\\g<0>", cell_text(cell)) for cell in cells)
        return f"| {' | '.join(texts)} |".replace("\n", " ")

    rule = "|" + "".join("---|" if is_text else "--:|" for is_text in _text_columns(table))
    return "\n".join([f"## {table.title}", "", line(table.header), rule, *map(line, table.rows), ""])


def write_table_csv(target: Path, table: Table) -> None:
    """At full precision, with three columns for each estimate."""
    columns = zip(table.header, table.rows[0] if table.rows else table.header, strict=True)
    header = [name + end for name, cell in columns for end in ("", " low", " high")[: len(_parts(cell))]]
    write_csv(target, header, ([part for cell in row for part in _parts(cell)] for row in table.rows))


def _parts(cell: Cell) -> Sequence[object]:
    return cell if isinstance(cell, Estimate) else [cell]


def _text_columns(table: Table) -> list[bool]:
    return [isinstance(cell, str) for cell in (table.rows[0] if table.rows else table.header)]
