"""Tables as Markdown, LaTeX and CSV. Users' text stays text in each."""

import re
from collections.abc import Sequence
from pathlib import Path

from nestseg.files import write_csv
from nestseg.metrics.intervals import Estimate
from nestseg.report.sections import Cell, Table, cell_text

LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[*"}  # after \\, either would be read as its option
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "×": r"$\times$",
        "–": "--",
        "\n": " ",
    }
)


def as_markdown(table: Table) -> str:
    def line(cells: Sequence[Cell]) -> str:
        texts = (re.sub(r"[\\|`*_\[<&$~]", r"\\\g<0>", cell_text(cell)) for cell in cells)
        return f"| {' | '.join(texts)} |".replace("\n", " ")

    rule = "|" + "".join("---|" if is_text else "--:|" for is_text in _text_columns(table))
    return "\n".join([f"## {table.title}", "", line(table.header), rule, *map(line, table.rows), ""])


def as_latex(table: Table) -> str:
    """A table environment that needs the booktabs package."""

    def line(cells: Sequence[Cell]) -> str:
        return " & ".join(cell_text(cell).translate(LATEX_ESCAPES) for cell in cells) + r" \\"

    alignment = "".join("l" if is_text else "r" for is_text in _text_columns(table))
    return "\n".join(
        [
            r"\begin{table}",
            r"\centering\footnotesize",
            rf"\caption{{{table.title.translate(LATEX_ESCAPES)}}}",
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            line(table.header),
            r"\midrule",
            *map(line, table.rows),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
            "",
        ]
    )


def write_table_csv(target: Path, table: Table) -> None:
    """At full precision, with three columns for each estimate."""
    columns = zip(table.header, table.rows[0] if table.rows else table.header, strict=True)
    header = [name + end for name, cell in columns for end in ("", " low", " high")[: len(_parts(cell))]]
    write_csv(target, header, ([part for cell in row for part in _parts(cell)] for row in table.rows))


def _parts(cell: Cell) -> Sequence[object]:
    return cell if isinstance(cell, Estimate) else [cell]


def _text_columns(table: Table) -> list[bool]:
    return [isinstance(cell, str) for cell in (table.rows[0] if table.rows else table.header)]
