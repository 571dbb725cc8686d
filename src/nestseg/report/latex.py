"""Tables as LaTeX that fits an article's page, and needs only the booktabs package."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import takewhile

from nestseg.metrics.intervals import Estimate
from nestseg.report.sections import Cell, Table, cell_text

PAGE_WIDTH, PAGE_LINES = 345, 40  # points and lines of a plain article, the narrowest in common use
FLOATS_AT_ONCE = 18  # LaTeX stops when too many wait for a place
SPACE, LINE_LETTERS = 8, 20  # points between columns, and the letters in a line of a name
NARROW, USUAL, WIDE = 3.4, 4.5, 7.2  # points, of letters in the table's font
ACCENTED = re.compile("[a-zA-Z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]|[ßæœøłÆŒØŁ°]")
"""Decomposed letters that pdfLaTeX can set without a package."""
ESCAPES = str.maketrans(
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
        "µ": r"$\mu$",
        "–": "--",
    }
)

Column = list[list[str]]
"""The lines of each cell, from the header down."""


def as_latex(*tables: Table) -> str:
    floats = [each for table in tables for each in _floats(table)]
    batches = (floats[at : at + FLOATS_AT_ONCE] for at in range(0, len(floats), FLOATS_AT_ONCE))
    return "\\clearpage\n\n".join(map("\n".join, batches))


def _floats(table: Table) -> list[str]:
    """A table too wide or too long goes on in further ones, which repeat the columns that name its rows."""
    columns = [_column(name, cells) for name, *cells in zip(table.header, *table.rows, strict=True)]
    names = len(list(takewhile(lambda cell: isinstance(cell, str), table.rows[0])))
    parts = [
        _tabular([[column[0], *column[rows]] for column in part], names)
        for part in _side_by_side(columns[:names], columns[names:])
        for rows in _pages(part)
    ]
    captions = [table.title, *[f"{table.title} (continued)"] * (len(parts) - 1)]
    return [
        "\\begin{table}[htbp]\n\\centering\\footnotesize\n"
        f"\\setlength{{\\tabcolsep}}{{{SPACE / 2:g}pt}}\n"
        f"\\caption{{{_escaped(caption)}}}\n{part}\n\\end{{table}}\n"
        for caption, part in zip(captions, parts, strict=True)
    ]


def _escaped(text: str) -> str:
    """A letter that would stop pdfLaTeX is spelled by its code there, and is itself in XeLaTeX."""
    return "".join(
        letter.translate(ESCAPES)
        if _is_plain(letter)
        else rf"\ifdefined\Umathchar{{}}{letter}\else{{[{ord(letter):04X}]}}\fi{{}}"
        for letter in text
    )


def _is_plain(letter: str) -> bool:
    return (
        letter.isascii()
        or ord(letter) in ESCAPES
        or bool(ACCENTED.fullmatch(unicodedata.normalize("NFD", letter)))
    )


def _column(name: str, cells: Sequence[Cell]) -> Column:
    body = [_lines(cell) for cell in cells]
    widest = max(len(line) for lines in body for line in lines)
    return [textwrap.wrap(name, max(widest, 6), break_long_words=False), *body]


def _lines(cell: Cell) -> list[str]:
    """An interval goes below its mean, and a long name is wrapped."""
    if isinstance(cell, Estimate):
        return re.split(r" (?=\()", cell_text(cell))
    return textwrap.wrap(cell_text(cell), LINE_LETTERS) or [""]


def _width(columns: Sequence[Column]) -> float:
    widest = (max(sum(map(_letter_width, line)) for lines in column for line in lines) for column in columns)
    return sum(widest) + SPACE * len(columns)


def _letter_width(letter: str) -> float:
    if not _is_plain(letter):
        return 4 * WIDE
    return (
        NARROW
        if letter in " .,'()-fijlrst"
        else WIDE
        if letter.isupper() or letter in "mw+=<>×%&#@"
        else USUAL
    )


def _side_by_side(names: list[Column], others: list[Column]) -> Iterator[list[Column]]:
    part = list(names)
    for column in others:
        if len(part) > len(names) and _width([*part, column]) > PAGE_WIDTH:
            yield part
            part = list(names)
        part.append(column)
    yield part


def _pages(columns: Sequence[Column]) -> list[slice]:
    tallest = max(len(lines) for column in columns for lines in column[1:])
    rows = max(PAGE_LINES // tallest, 1)
    return [slice(first, first + rows) for first in range(1, len(columns[0]), rows)]


def _tabular(columns: Sequence[Column], names: int) -> str:
    sides = "l" * names + "r" * (len(columns) - names)

    def cell(lines: list[str], side: str) -> str:
        text = r"\\".join(_escaped(line) for line in lines)
        return rf"\begin{{tabular}}[t]{{@{{}}{side}@{{}}}}{text}\end{{tabular}}" if len(lines) > 1 else text

    header, *rows = (" & ".join(map(cell, row, sides)) + r" \\" for row in zip(*columns, strict=True))
    if any(len(lines) > 1 for column in columns for lines in column[1:]):
        rows = ["\n\\addlinespace[2pt]\n".join(rows)]
    lines = [rf"\begin{{tabular}}{{{sides}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}"])
