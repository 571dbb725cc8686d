"""A CSV list of cases, as a spreadsheet saves it."""

import csv
import re
import unicodedata
from collections import Counter
from dataclasses import replace
from pathlib import Path

from nestseg.datasets.listing import SPLITS, Entry, Listing
from nestseg.errors import InputError
from nestseg.scans import scan_name

SPELLINGS = {
    "image": ("image", "img", "scan"),
    "mask": ("mask", "segmentation", "seg", "label"),
    "patient": ("patient", "subject", "participant"),
    "split": ("split", "subset", "partition"),
}
"""The names of each column, the surest first."""
NO_VALUE = re.compile(r"[-?]*|#?n/?a|nan|null|none|unknown|#[a-z/0]+[!?]", re.IGNORECASE)
"""An empty cell, as people, pandas and failed formulas write it."""
COLUMN_SUFFIX = r"s?([-_. ]*(path|file([-_ ]?(name|path))?|name|id|number|no\.?|nr\.?|#))?"


def read_case_list(path: Path) -> Listing:
    """Paths in the list start from the list's own folder."""
    listing = Listing()
    rows = _rows(path, listing)
    has_patients = any(_patient(row) for _, row in rows)
    seen: dict[Path, int] = {}
    for line, row in rows:
        where, before = f"{path}, line {line}", len(listing.problems)
        image, mask = (_located(row.get(column, ""), path.parent) for column in ("image", "mask"))
        for column, file in (("image", image), ("mask", mask)):
            if not row.get(column):
                listing.refuse(where, f"names no {column}", "Fill in the cell, or remove the row")
            elif not file.exists():
                listing.refuse(
                    where,
                    f"{file} does not exist",
                    "Give its path from the list's folder, and save the list as UTF-8",
                )
        if row.get("image") and seen.setdefault(image, line) != line:
            listing.refuse(where, f"repeats the image of line {seen[image]}", "Keep one row for each image")
        if has_patients and not _patient(row):
            listing.refuse(where, "names no patient, though other rows do", "Fill in every row's patient")
        split = row.get("split", "").casefold()
        if split and split not in SPLITS:
            listing.refuse(where, f"has the unknown split {split!r}", "Write train, validation or test")
        if len(listing.problems) == before:
            listing.entries.append(
                Entry(scan_name(image), (image,), (mask,), patient=_patient(row), split=SPLITS.get(split))
            )
    listing.entries = _named_apart(listing.entries)
    return listing


def _patient(row: dict[str, str]) -> str | None:
    cell = unicodedata.normalize("NFKC", row.get("patient", ""))
    return None if NO_VALUE.fullmatch(cell) else cell.removesuffix(".0")  # spreadsheets write 12 as 12.0


def _located(cell: str, folder: Path) -> Path:
    """The file that a cell names, though Windows wrote its slashes or macOS its accents."""
    text = cell.replace("\\", "/")
    spellings = (folder / name for name in (text, *(unicodedata.normalize(f, text) for f in ("NFC", "NFD"))))
    return next((path for path in spellings if path.exists()), folder / text)


def _rows(path: Path, listing: Listing) -> list[tuple[int, dict[str, str]]]:
    """Each filled row below the header, with its line number."""
    try:
        lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines(keepends=True)
        for delimiter in ",;\t":
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
            for cells in reader:
                if header := _header(cells):
                    _check_columns(path, cells, header, listing)
                    rows = (
                        (
                            reader.line_num,
                            {name: row[at].strip() for name, at in header.items() if at < len(row)},
                        )
                        for row in reader
                        if row != cells
                    )
                    return [(line, row) for line, row in rows if any(row.values())]
    except (OSError, csv.Error) as error:
        raise InputError(path, f"cannot be read as a CSV list ({error})", "Save it as CSV UTF-8") from error
    raise InputError(
        path, "has no columns named image and mask", "Name them in the first row, and save it as CSV UTF-8"
    )


def _header(cells: list[str]) -> dict[str, int] | None:
    """Each column's position. Of `image_id`, `image_path` and `image`, the plainest is taken."""
    names = [" ".join(cell.split()).casefold() for cell in cells]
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
    return found if {"image", "mask"} <= found.keys() else None


def _check_columns(path: Path, cells: list[str], header: dict[str, int], listing: Listing) -> None:
    """A column that is passed over in silence may be the one that names the patients."""
    unused = [cell.strip() for at, cell in enumerate(cells) if cell.strip() and at not in header.values()]
    for at in header.values():
        if (name := cells[at].strip()).casefold() in map(str.casefold, unused):
            listing.refuse(path, f"has two columns named {name}", "Keep one of them")
    if unused and "patient" not in header:
        listing.notes.append(f"{path.name} has no column named patient. Not used: {', '.join(unused)}.")


def _named_apart(entries: list[Entry]) -> list[Entry]:
    """Put folder names before the names that several images share, as in `p1/ct.nii` and `p2/ct.nii`."""
    for depth in range(max((len(entry.images[0].parents) for entry in entries), default=0)):
        uses = Counter(entry.name for entry in entries)
        entries = [
            replace(entry, name=f"{entry.images[0].parents[depth].name}_{entry.name}")
            if uses[entry.name] > 1 and depth < len(entry.images[0].parents)
            else entry
            for entry in entries
        ]
    return entries
