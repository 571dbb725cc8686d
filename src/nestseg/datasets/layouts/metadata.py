"""Splits and patients that are stated beside a layout: in tables, in `test.txt`, or in the cases' names."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nestseg.datasets.layouts.listing import CaseFiles, Listing, split_in
from nestseg.datasets.layouts.pairing import family
from nestseg.datasets.layouts.tables import patient_in, read_tables, split_of
from nestseg.datasets.options import folded
from nestseg.errors import InputError
from nestseg.formats import scan_name
from nestseg.formats.folder import Folder
from nestseg.formats.names import SCAN_ENDINGS

LARGEST_TABLE = 1 << 25
SPLIT_IN_NAME = re.compile(
    r"(?<![a-z])(train(?:ing)?|val(?:id(?:ation)?)?|test)[a-z]?(?![a-z])", re.IGNORECASE
)

LIST_WORDS = re.compile(r"list|ids?\b|files|split|names|cases|images|patients|subjects", re.IGNORECASE)
AROUND_NAME = re.compile(rf"^.*[/\\]|({'|'.join(map(re.escape, SCAN_ENDINGS))})$")

Statement = tuple[str, dict[str, str | None]]
"""What a file calls a case, and the fields of `CaseFiles` that it gives."""


def apply_metadata(folder: Folder, listing: Listing) -> None:
    """A stated test case must not be trained on just because the layout keeps it among the others."""
    cases, positions = listing.cases, defaultdict(list)
    for at, case in enumerate(cases):
        for name in {case.name, scan_name(case.images[0]), case.patient or case.name, family(case.name)}:
            positions[folded(name)].append(at)
    stated: dict[tuple[int, str], set[str]] = defaultdict(set)
    used = []
    for path in _tables(folder, {image.parent for case in cases for image in (*case.images, *case.masks)}):
        with suppress(InputError):
            found = [
                (at, field, value)
                for name, fields in _statements(path, positions, listing)
                for at in positions.get(name, ())
                for field, value in fields.items()
                if value and not (field == "split" and cases[at].split)
            ]
            used += [path.name] if found else []
            for at, field, value in found:
                stated[at, field].add(value)
    if all(values == {"train"} for values in stated.values()):  # that sets nothing apart
        stated, used = {}, []
    for (at, field), values in stated.items():
        if len(values) == 1:
            cases[at] = replace(cases[at], **{field: values.pop()})  # type: ignore[arg-type]
        elif field == "split" and "test" in values:  # without it, these are the folds of a cross-validation
            cause = f"is listed for {' and for '.join(sorted(values))} in {' and '.join(used)}"
            listing.refuse(cases[at].subject, cause, "Keep the lists of one split, and move the others away")
    if used:
        listing.notes.append(f"Splits or patients are as stated in {' and '.join(used)}.")
    _split_by_names(listing)


def _tables(root: Folder, scan_folders: set[Path]) -> Iterator[Path]:
    """Those in the folder, and split lists in a subfolder of their own, such as `ImageSets/Segmentation`."""
    subfolders = [sub for sub in root.subfolders if sub.path not in scan_folders and len(scan_folders) <= 20]
    deeper = [Folder(path) for sub in subfolders if (path := sub.path / "Segmentation").is_dir()]
    for each in (root, *subfolders, *deeper):
        for path in each.entries:
            is_table = path.suffix.lower() in (".csv", ".tsv", ".txt", ".lst", ".list") and path.is_file()
            if is_table and (each is root or _split_listed_in(path)) and path.stat().st_size < LARGEST_TABLE:
                yield path


def _key(cell: str) -> str:
    """A case may be given by its name or by its image's path."""
    return AROUND_NAME.sub("", folded(cell))


def _split_listed_in(path: Path) -> str | None:
    """`test.txt` and `test_ids.csv` list the test cases, and `test_results.csv` does not."""
    return split_of(LIST_WORDS.sub("", path.stem))


def _statements(path: Path, positions: dict[str, list[int]], listing: Listing) -> Iterator[Statement]:
    if split := _split_listed_in(path):
        for line in path.read_text(encoding="utf-8-sig", errors="replace").splitlines():
            names = map(_key, (line.strip(), re.split(r"[\s,;]", line.strip())[0]))
            if found := next((key for key in names if key in positions), None):
                yield found, {"split": split}
    for table in read_tables(path):
        if (grouping := table.position(listing.options.group)) is not None:
            table.columns["patient"] = grouping
        if not table.columns.keys() & {"patient", "split"}:
            continue
        keys = [[_key(cell) for cell in cells] for _, cells in table.rows]
        known = [len({row[at] for row in keys} & positions.keys()) for at in range(len(table.header))]
        if 2 * max(known) < min(len(listing.cases), len(keys)):
            continue
        if grouping is not None:
            listing.options = listing.options.model_copy(update={"group": None})
        for (_, cells), row in zip(table.rows, keys, strict=True):
            named = table.named(cells)
            fields = {
                "patient": patient_in(named.get("patient", "")),
                "split": split_of(named.get("split", "")),
            }
            yield row[known.index(max(known))], fields


def _split_by_names(listing: Listing) -> None:
    """As in `train_1` and `testA_1`, where every case has such a name."""
    cases: list[CaseFiles] = listing.cases
    matches = [None if case.split else SPLIT_IN_NAME.search(case.name) for case in cases]
    splits = [match and split_in(match[1]) for match in matches]
    if all(splits) and "train" in splits and len(set(splits)) > 1:
        listing.cases = [replace(case, split=split) for case, split in zip(cases, splits, strict=True)]
        listing.notes.append("The split is as the cases' names state it.")
