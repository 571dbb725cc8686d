"""Describe a data set and list all that is wrong with it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nestseg.datasets import DataOptions, Dataset, split_cases, survey
from nestseg.errors import InputError
from nestseg.files import refuse_to_overwrite, replacing
from nestseg.report.overlays import contact_sheet, overlay

SHEET_NAME = "contact-sheet.png"
SHEET_CASES = 48


def inspect(
    data: str | Path, options: DataOptions | None = None, out: Path | None = None, overwrite: bool = False
) -> dict[str, Any]:
    """Check every case of `data`. With `out`, also write a contact sheet of overlays there."""
    if out and not overwrite:
        refuse_to_overwrite([out / SHEET_NAME])
    dataset = survey(Path(data), options or DataOptions())
    report = _describe(dataset)
    if out and dataset.cases:
        report["contact_sheet"] = str(_write_sheet(dataset, out))
    return report


def _describe(dataset: Dataset) -> dict[str, Any]:
    cases = dataset.cases
    counts = np.array([case.class_counts for case in cases]).reshape(len(cases), len(dataset.classes))
    copies = defaultdict(list)
    for case in cases:
        copies[case.digest].append(case.name)
    return {
        "cases": len(cases),
        "patients": len({case.group for case in cases}),
        "splits": dict(Counter(case.split for case in cases if case.split)),
        "kind": "volumes" if dataset.is_volume else "pictures",
        "channels": dataset.channels,
        "sizes": _spread([case.shape for case in cases]),
        "spacings": _spread([case.spacing for case in cases if case.spacing]),
        "intensities": _spread([case.intensity for case in cases]),
        "classes": [item.value if isinstance(item.value, int) else item.key for item in dataset.classes[1:]],
        "class_details": {
            item.key: {
                "name": item.name,
                "cases": int(np.count_nonzero(column)),
                "share": column.sum() / counts.sum(),
            }
            for item, column in zip(dataset.classes[1:], counts.T[1:], strict=True)
        },
        "instances": dataset.has_instances,
        "empty_masks": int((counts[:, 1:].sum(axis=1) == 0).sum()),
        "duplicates": [names for names in copies.values() if len(names) > 1],
        "notes": [*dataset.notes, *_split_notes(dataset)],
        "problems": [problem for error in dataset.problems for problem in error.problems],
    }


def _split_notes(dataset: Dataset) -> list[str]:
    """Sound files may still be too few to train on, as a test set's are."""
    try:
        split_cases(dataset, seed=0)
    except InputError as error:
        return [] if dataset.problems else [f"Not enough for `train`. {error}"]
    return []


def _spread(rows: Sequence[tuple[float, ...]]) -> dict[str, list[float]] | None:
    """The smallest, the median and the largest of each column."""
    if len({len(row) for row in rows}) != 1:
        return None
    ordered = np.sort(rows, axis=0).tolist()
    return {"min": ordered[0], "median": ordered[len(rows) // 2], "max": ordered[-1]}


def _write_sheet(dataset: Dataset, out: Path) -> Path:
    target = out / SHEET_NAME
    if out.resolve() in {
        path.parent.resolve() for case in dataset.cases for path in (*case.images, *case.masks)
    }:
        raise InputError(out, "holds the data, where the sheet would pass for a case", "Choose another --out")
    shown = dataset.cases[:: -(-len(dataset.cases) // SHEET_CASES)]
    sheet = contact_sheet([(case.name, overlay(*dataset.load(case))) for case in shown])
    with replacing(target) as partial:
        sheet.save(partial)
    return target
