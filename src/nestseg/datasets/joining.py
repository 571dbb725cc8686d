"""Several DATA as one data set, such as a cohort and a project of corrections."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from nestseg.datasets.dataset import DataPart
from nestseg.datasets.layouts.listing import Listing, some
from nestseg.datasets.masks.matching import counterpart, in_classes
from nestseg.datasets.options import folded


def share_classes(parts: Sequence[DataPart]) -> None:
    """Give all parts one list of classes. Masks that name their classes say nothing of any other."""
    first, *others = sorted(parts, key=lambda part: (part.is_project, bool(part.mapping.file_name)))
    known, own = first.mapping, {first: set(first.mapping.classes)}
    for part in others:
        same = partial(counterpart, found=part.mapping, known=known)
        mapping = in_classes(part.mapping, known.classes, same)
        own[part] = {
            *filter(None, map(same, part.mapping.classes[1:])),
            *mapping.classes[len(known.classes) :],
        }
        part.mapping, known = mapping, replace(known, classes=mapping.classes)
    for part in parts if others else ():
        is_named = any(item.name for item in own[part]) or part.is_project
        unknown = {
            at
            for at, item in enumerate(known.classes)
            if at and item not in own[part] and (is_named or item.name)
        }
        part.mapping = replace(
            part.mapping,
            classes=known.classes,
            has_own_values=known.has_own_values,
            unknown=frozenset(unknown),
        )


def join_cases(parts: Sequence[DataPart]) -> tuple[Listing, list[tuple[DataPart, int]]]:
    """One listing, and where each of its cases lies. A project's mask of a scan wins, or the later."""
    joined, places = Listing(parts[0].listing.options), list[tuple[DataPart, int]]()
    for part in sorted(parts, key=lambda part: part.is_project):
        joined.notes += part.listing.notes
        joined.problems += part.listing.problems
        if part.channel_choice != parts[0].channel_choice:
            cause = f"has other channels than {parts[0].subject}"
            joined.refuse(
                part.subject, cause, f"Give --channels {part.channel_choice or parts[0].channel_choice}"
            )
        earlier, replaced = defaultdict(list), []
        patients: dict[Path, set[str | None]] = defaultdict(set)
        for position, (case, (other, at)) in enumerate(zip(joined.cases, places, strict=True)):
            earlier[_identity(other, at)].append(position)
            for image in case.images[:1]:
                patients[image.resolve().parent].add(case.patient)
        names = {folded(case.name) for case in joined.cases}
        for at, case in enumerate(part.listing.cases):
            same = earlier.get(_identity(part, at), [])
            if same and case.project and case.project.record(case.masks[0].stem).state == "imported":
                continue  # nobody has corrected it
            for (
                position
            ) in same:  # it keeps its name, its patient and its split, so that a test case stays one
                old, places[position] = joined.cases[position], (part, at)
                stated = {"patient": old.patient or case.patient, "split": old.split or case.split}
                joined.cases[position] = replace(case, name=old.name, **stated)  # type: ignore[arg-type]
                replaced.append(old.name)
            if not same:
                beside = patients[case.images[0].resolve().parent] if patients and case.images else set()
                name = case.name
                while folded(name) in names:
                    name = f"{Path(part.subject).absolute().stem}_{name}"
                patient = case.patient or (min(beside, key=str) if len(beside) == 1 else None)
                joined.cases.append(replace(case, name=name, patient=patient))
                places.append((part, at))
        if replaced:
            title = Path(part.subject).absolute().name
            joined.notes.append(f"The masks in {title} replace the earlier ones of {some(replaced)}.")
    return joined, places


def _identity(part: DataPart, at: int) -> object:
    """Equal for one scan in two places. Blank images are alike without being the same."""
    own = part.summaries[at]
    return own.digest if own.intensity[0] < own.intensity[1] else (part, at)
