"""CSV tables, as spreadsheets save them."""

import csv
import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from nestseg.datasets.layouts.listing import SPLITS
from nestseg.errors import InputError

SPELLINGS = {
    "image": ("image", "img", "scan"),
    "mask": ("mask", "segmentation", "seg", "label"),
    "patient": ("patient", "subject", "participant", "donor", "pid", "mrn"),
    "split": ("split", "subset", "partition"),
}
"""The names of each column, the surest first."""
NO_VALUE = re.compile(r"[-?]*|#?n/?a|nan|null|none|unknown|#[a-z/0]+[!?]", re.IGNORECASE)
"""An empty cell, as people, pandas and failed formulas write it."""
COLUMN_SUFFIX = r"s?([-_. ]*(path|file([-_ ]?(name|path))?|name|id|number|no\.?|nr\.?|#))?"
FLAGS = dict.fromkeys(("1", "true", "yes", "x"), True) | dict.fromkeys(("0", "false", "no"), False)


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[tuple[int, list[str]]]
    """Each with its line number, and as wide as the header."""
    columns: dict[str, int]
    """The position of each of `SPELLINGS` that the table has."""

    def named(self, cells: list[str]) -> dict[str, str]:
        return {name: cells[at] for name, at in self.columns.items()}

    def position(self, name: str | None) -> int | None:
        return next(
            (at for at, own in enumerate(self.header) if name and own.casefold() == name.casefold()), None
        )


def read_tables(path: Path, required: Collection[str] = ()) -> Iterator[Table]:
    """The file by each delimiter that gives it a header with several cells and the `required` columns."""
    try:
        lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines(keepends=True)
        for delimiter in ",;\t":
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
            filled = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
            for _, header in filled:
                if sum(map(bool, header)) > 1 and (columns := _columns(header)).keys() >= set(required):
                    blank = [""] * len(header)
                    rows = [(line, (row + blank)[: len(blank)]) for line, row in filled if row != header]
                    yield _with_split_column(Table(header, rows, columns))
    except (OSError, csv.Error) as error:
        raise InputError(path, f"cannot be read as a CSV list ({error})", "Save it as CSV UTF-8") from error


def patient_in(cell: str) -> str | None:
    cell = unicodedata.normalize("NFKC", cell)
    return None if NO_VALUE.fullmatch(cell) else cell.removesuffix(".0")  # spreadsheets write 12 as 12.0


def split_of(cell: str) -> str | None:
    """`Hold-out` and `test set` will do."""
    return SPLITS.get(re.sub(r"[\W_]|set$", "", cell.casefold()))


def _columns(header: list[str]) -> dict[str, int]:
    """Of `image_id`, `image_path` and `image`, the plainest is taken."""
    names = [" ".join(cell.split()).casefold() for cell in header]
    found = {}
    for column, spellings in SPELLINGS.items():
        candidates = [
            (rank, name.endswith("name") if column == "patient" else name.endswith("id"), len(name), at)
            for rank, spelling in enumerate(spellings)
            for at, name in enumerate(names)
            if re.fullmatch(spelling + COLUMN_SUFFIX, name)
        ]
        if candidates:
            found[column] = min(candidates)[-1]
    return found


def _are_splits(cells: list[str]) -> bool:
    """Most are, or one of a few words is, as in `derivation` and `test`."""
    known = sum(split_of(cell) is not None for cell in cells)
    return known > 0 and (2 * known >= len(cells) or len(set(cells)) <= 3)


def _with_split_column(table: Table) -> Table:
    """Whatever it is called, the column that says `train` and `test` states the split, as does `is_test`."""
    for at, name in enumerate(table.header):
        if "split" in table.columns or at in table.columns.values():
            continue
        cells = [row[at] for _, row in table.rows if row[at]]
        flagged = split_of(re.sub("^is", "", name, flags=re.IGNORECASE))
        if flagged in ("train", "test") and {cell.casefold() for cell in cells} <= FLAGS.keys():
            for _, row in table.rows:
                is_test = FLAGS.get(row[at].casefold(), False) == (flagged == "test")
                row[at] = ("test" if is_test else "train") if any(row) else ""
        elif not _are_splits(cells):
            continue
        table.columns["split"] = at
    return table
