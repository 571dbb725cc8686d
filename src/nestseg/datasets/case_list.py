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

COLUMNS = {"image": "image", "mask": "mask", "label": "mask", "patient": "patient", "split": "split"}
COLUMN_SUFFIX = re.compile(r"s?([-_ ]?(path|file|filename|name|id))?$")


def read_case_list(path: Path) -> Listing:
    """Paths in the list start from the list's own folder."""
    listing = Listing()
    rows = _rows(path)
    has_patients = any(row.get("patient") for _, row in rows)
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
        if has_patients and not row.get("patient"):
            listing.refuse(where, "names no patient, though other rows do", "Fill in every row's patient")
        split = row.get("split", "").casefold()
        if split and split not in SPLITS:
            listing.refuse(where, f"has the unknown split {split!r}", "Write train, validation or test")
        if len(listing.problems) == before:
            patient = row.get("patient", "").removesuffix(".0") or None  # spreadsheets write 12 as 12.0
            listing.entries.append(
                Entry(scan_name(image), (image,), (mask,), patient=patient, split=SPLITS.get(split))
            )
    listing.entries = _named_apart(listing.entries)
    return listing


def _located(cell: str, folder: Path) -> Path:
    """The file that a cell names, though Windows wrote its slashes or macOS its accents."""
    text = cell.replace("\\", "/")
    spellings = (folder / name for name in (text, *(unicodedata.normalize(f, text) for f in ("NFC", "NFD"))))
    return next((path for path in spellings if path.exists()), folder / text)


def _rows(path: Path) -> list[tuple[int, dict[str, str]]]:
    """Each filled row below the header, with its line number."""
    try:
        lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines(keepends=True)
        for delimiter in ",;\t":
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
            for cells in reader:
                if header := _header(cells):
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
    names = [cell.strip().casefold() for cell in cells]
    ranked = sorted(
        range(len(names)),
        key=lambda at: (names[at].startswith("label"), names[at].endswith("id"), len(names[at])),
    )
    found = {COLUMNS.get(COLUMN_SUFFIX.sub("", names[at]), ""): at for at in reversed(ranked)}
    found.pop("", None)
    return found if {"image", "mask"} <= found.keys() else None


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
