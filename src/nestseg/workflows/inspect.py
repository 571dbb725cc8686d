"""Describe a data set and list all that is wrong with it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nestseg.datasets import DataOptions, Dataset, split_cases, survey
from nestseg.datasets.masks.segments import IGNORED
from nestseg.errors import InputError
from nestseg.outputs import OutputFolder
from nestseg.report.contact_sheet import contact_sheet
from nestseg.report.overlays import class_key, overlay

SHEET_NAME = "contact-sheet.png"
SHEET_CASES = 48


def inspect(
    data: str | Path, options: DataOptions | None = None, out: Path | None = None, overwrite: bool = False
) -> dict[str, Any]:
    """Check every case of `data`. With `out`, also write a contact sheet of overlays there."""
    outputs = OutputFolder(out, "inspect") if out else None
    if outputs:
        outputs.check([outputs.path / SHEET_NAME], overwrite)
    dataset = survey(Path(data), options or DataOptions())
    report = _describe(dataset)
    if outputs and dataset.cases:
        report["contact_sheet"] = str(_write_sheet(dataset, outputs))
    return report


def _describe(dataset: Dataset) -> dict[str, Any]:
    cases = dataset.cases
    counts = np.array([case.class_counts for case in cases]).reshape(len(cases), len(dataset.classes))
    unlabelled = sum(case.unlabelled for case in cases)
    return {
        "cases": len(cases),
        "names": [case.name for case in cases],
        "patients": len({case.group for case in cases}),
        "knows_patients": dataset.knows_patients,
        "grouping": dataset.grouping.basis,
        "splits": dict(Counter(case.split for case in cases if case.split)),
        "kind": "volumes" if dataset.is_volume else "pictures",
        "channels": dataset.channels,
        "sizes": _spread([case.shape for case in cases]),
        "spacings": _spread(
            [case.spacing for case in cases if case.spacing and not case.has_nominal_spacing]
        ),
        "intensities": _spread([case.intensity for case in cases]),
        "classes": [item.value if isinstance(item.value, int) else item.key for item in dataset.classes[1:]],
        "class_details": {
            item.key: {
                "name": item.name,
                "cases": int(np.count_nonzero(column)),
                "share": column.sum() / max(counts.sum(), 1),
            }
            for item, column in zip(dataset.classes[1:], counts.T[1:], strict=True)
        },
        "instances": dataset.has_instances,
        "overlaps": [[dataset.classes[at].key for at in pair] for pair in dataset.overlaps],
        "structures": _structures(dataset),
        "background": dataset.classes[0].key,
        "unlabelled": unlabelled / max(unlabelled + int(counts.sum()), 1),
        "empty_masks": sum(not (any(case.class_counts[1:]) or case.unlabelled) for case in cases),
        "duplicates": [[cases[at].name for at in copies] for copies in dataset.grouping.copies],
        "notes": [*dataset.notes, *_split_notes(dataset)],
        "problems": [problem for error in dataset.problems for problem in error.problems],
    }


def _structures(dataset: Dataset) -> dict[str, list[str]]:
    """Each name in the masks, as it is spelled there, with the cases that have it."""
    having = defaultdict(list)
    for case in dataset.cases:
        part, at = dataset.places[case.name]
        mask = part.summaries[at].mask
        labels = (
            [*(mask.segments or {}).values()]
            if not (part.mapping.counts_files(at) or part.is_project)
            else []
        )
        drawn = [label for label in labels if label.size or not mask.declares_absence]
        for name in {label.name or IGNORED.name for label in drawn} - {IGNORED.name}:
            having[str(name)].append(case.name)
    return dict(sorted(having.items(), key=lambda item: item[0].casefold()))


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


def _write_sheet(dataset: Dataset, outputs: OutputFolder) -> Path:
    out, target = outputs.path, outputs.path / SHEET_NAME
    if out.resolve() in {
        path.parent.resolve() for case in dataset.cases for path in (*case.images, *case.masks)
    }:
        raise InputError(out, "holds the data, where the sheet would pass for a case", "Choose another --out")
    shown = dataset.cases[:: -(-len(dataset.cases) // SHEET_CASES)]
    sheet = contact_sheet(
        [(case.name, overlay(*dataset.read(case))) for case in shown], class_key(dataset.classes)
    )
    with outputs.together() as staging:
        sheet.save(staging / SHEET_NAME)
    return target
