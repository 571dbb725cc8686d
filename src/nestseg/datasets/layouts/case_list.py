"""A CSV list of cases, which states any layout."""

import os
import unicodedata
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nestseg.datasets.layouts.files import with_mask_folder
from nestseg.datasets.layouts.listing import CaseFiles, Listing, named_apart, split_in
from nestseg.datasets.layouts.tables import Table, patient_in, read_tables, split_of
from nestseg.datasets.options import DataOptions
from nestseg.errors import InputError
from nestseg.formats import scan_name


def read_case_list(path: Path, options: DataOptions) -> Listing:
    """Paths in the list start from the list's own folder."""
    table = next(read_tables(path, ("image", "mask")), None)
    if table is None:
        remedy = "Name them in the first row, and save it as CSV UTF-8"
        raise InputError(path, "has no columns named image and mask", remedy)
    listing, columns = Listing(options), table.columns
    if (grouping := table.position(options.group)) is not None:
        columns["patient"], listing.options = grouping, options.model_copy(update={"group": None})
    _check_columns(path, table, listing)
    rows = [(line, row) for line, cells in table.rows if any((row := table.named(cells)).values())]
    has_patients = any(patient_in(row.get("patient", "")) for _, row in rows)
    seen: dict[Path, int] = {}
    for line, row in rows:
        where, before = f"{path}, line {line}", len(listing.problems)
        image, mask = (_located(row[column], path.parent) for column in ("image", "mask"))
        patient, split = patient_in(row.get("patient", "")), row.get("split", "")
        for column, file in (("image", image), ("mask", mask)):
            if not row[column]:
                listing.refuse(where, f"names no {column}", "Fill in the cell, or remove the row")
            elif not file.exists():
                remedy = "Give its path from the list's folder, and save the list as UTF-8"
                listing.refuse(where, f"{file} does not exist", remedy)
        if row["image"] and seen.setdefault(image, line) != line:
            listing.refuse(where, f"repeats the image of line {seen[image]}", "Keep one row for each image")
        if has_patients and not patient:
            listing.refuse(where, "names no patient, though other rows do", "Fill in every row's patient")
        if split and not split_of(split):
            listing.refuse(where, f"has the unknown split {split!r}", "Write train, validation or test")
        if len(listing.problems) == before:
            case = CaseFiles(scan_name(image), (image,), (mask,), patient=patient, split=split_of(split))
            listing.cases.append(with_mask_folder(case))
    listing.cases = named_apart(listing.cases)
    return listing


def own_case_list(folder: Path, options: DataOptions) -> Listing:
    """A list that lies in the folder is obeyed, since it may name patients who must not be split."""
    lists, joined = {}, Listing(options)
    for path in sorted(folder.glob("[!.]*.[cC][sS][vV]")):
        with suppress(InputError):  # most tables beside images are metadata
            if (listing := read_case_list(path, options)).cases:
                lists[path] = listing
            elif listing.problems:
                cause = str(listing.problems[0]).replace(f"{folder}{os.sep}", "")
                joined.notes.append(f"{path.name} is not used as a list of cases. {cause}")
    if not lists:
        return joined
    names = " and ".join(path.name for path in lists)
    splits = {path: split_in(path.stem) if len(lists) > 1 else None for path in lists}
    if len(lists) > 1 and not all(splits.values()):
        raise InputError(folder, f"holds several lists of cases: {names}", "Give one of them as the data")
    joined.notes = [f"The cases are those listed in {names}."]
    for path, listing in lists.items():
        joined.options = listing.options
        joined.cases += [replace(case, split=case.split or splits[path]) for case in listing.cases]
        joined.notes[:0] = listing.notes
        joined.problems += listing.problems
    joined.cases = named_apart(joined.cases)
    return joined


def _located(cell: str, folder: Path) -> Path:
    """The file that a cell names, though Windows wrote its slashes or macOS its accents."""
    text = cell.replace("\\", "/")
    spellings = (folder / name for name in (text, *(unicodedata.normalize(f, text) for f in ("NFC", "NFD"))))
    return next((path for path in spellings if path.exists()), folder / text)


def _check_columns(path: Path, table: Table, listing: Listing) -> None:
    """A column that is passed over in silence may be the one that names the patients."""
    unused = [name for at, name in enumerate(table.header) if name and at not in table.columns.values()]
    for at in table.columns.values():
        if (name := table.header[at]).casefold() in map(str.casefold, unused):
            listing.refuse(path, f"has two columns named {name}", "Keep one of them")
    if unused and "patient" not in table.columns:
        listing.notes.append(
            f"{path.name} has no column named patient, and --group names none. Not used: {', '.join(unused)}."
        )
