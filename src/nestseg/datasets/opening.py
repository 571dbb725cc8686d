"""From a path to a `Dataset`: pair, decode and check every case."""

import hashlib
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from nestseg.datasets.dataset import Case, Dataset
from nestseg.datasets.decoding import CaseSummary, decode_all
from nestseg.datasets.in_memory import Cases
from nestseg.datasets.interpreting import scoring_notes, settle
from nestseg.datasets.layouts.apart import list_apart
from nestseg.datasets.layouts.finding import list_dataset
from nestseg.datasets.layouts.listing import Listing, some
from nestseg.datasets.masks.coding import Coding
from nestseg.datasets.masks.meaning import decide_coding
from nestseg.datasets.options import NO_OPTIONS, DataOptions
from nestseg.datasets.patients import check_stated_splits, find_ties, name_patients, number_groups
from nestseg.errors import InputError, raise_together
from nestseg.labels import MaskClass
from nestseg.scans import Scan, parse_pixel_size
from nestseg.store import ArrayStore


def open_dataset(
    data: Path | Cases, options: DataOptions = NO_OPTIONS, store: ArrayStore | None = None
) -> Dataset:
    """Check every case, and raise one error that lists every problem.

    With a `store`, files are decoded once and `Dataset.load` maps them from there.
    """
    dataset = survey(data, options, store)
    raise_together(dataset.problems)
    return dataset


def survey(data: Path | Cases, options: DataOptions = NO_OPTIONS, store: ArrayStore | None = None) -> Dataset:
    """The cases that can be read, with everything else in `Dataset.problems`."""
    path = None if isinstance(data, Cases) else data
    listing = _listed(
        lambda: data.listing(options) if isinstance(data, Cases) else list_dataset(data, options), options
    )
    summaries, stored = decode_all(listing, store)
    _check_kinds(listing, summaries)
    coding = _decide_classes(listing, summaries, path or "Cases", keep_empty=False)
    if (
        summaries
        and not listing.problems
        and not any(any(coding.counts(at)[1][1:]) for at in range(len(summaries)))
    ):
        listing.refuse(
            path or "Cases", "every mask is empty", "Check that the masks were saved with their labels"
        )
    coding = coding.noting(*scoring_notes(coding, listing.declared))
    dataset = _assemble(path, listing, summaries, coding, stored)
    check_stated_splits(listing, [case.group for case in dataset.cases])
    return dataset


def open_masks(
    images: Path,
    masks: Path,
    options: DataOptions = NO_OPTIONS,
    store: ArrayStore | None = None,
    *,
    every_image: bool = True,
) -> Dataset:
    """Masks that are given apart from their images. They may all be empty, and the images of any kinds.

    Unless `every_image` needs a mask, those that have none are left out.
    """
    listing = _listed(lambda: list_apart(images, masks, options, every_image=every_image), options)
    summaries, stored = decode_all(listing, store)
    coding = _decide_classes(listing, summaries, masks, keep_empty=True)
    raise_together(listing.problems)
    if len(coding.classes) == 1:  # finding nothing is a result too
        coding = replace(coding, classes=(*coding.classes, MaskClass(value=1)))
    return _assemble(masks, listing, summaries, coding, stored)


def _listed(find: Callable[[], Listing], options: DataOptions) -> Listing:
    listing = Listing(options)
    try:
        if options.pixel_size is not None:
            parse_pixel_size(options.pixel_size)
        listing = find()
        name_patients(listing)
    except InputError as error:
        listing.problems.append(error)
    return listing


def _decide_classes(
    listing: Listing, summaries: list[CaseSummary], subject: Path | str, keep_empty: bool
) -> Coding:
    masks = [summary.mask for summary in summaries]
    try:
        if masks:
            whole = decide_coding(masks, subject, listing.options, listing.declared, keep_empty=keep_empty)
            return settle(whole, listing, subject)
    except InputError as error:
        listing.problems.append(error)
    undecided = [replace(mask, overlaps={}) for mask in masks]
    return Coding((MaskClass(value=0),), undecided, [dict.fromkeys(mask.values, 0) for mask in masks])


def _assemble(
    path: Path | None,
    listing: Listing,
    summaries: list[CaseSummary],
    coding: Coding,
    stored: list[tuple[Scan, np.ndarray]],
) -> Dataset:
    digests = [own.digest if own.intensity[0] < own.intensity[1] else None for own in summaries]
    ties = find_ties(listing, digests, [summary.patient for summary in summaries])
    cases = []
    first_case: dict[str, str] = {}
    for at, (files, own, group) in enumerate(zip(listing.cases, summaries, number_groups(ties), strict=True)):
        unlabelled, counts = coding.counts(at)
        first_of_patient = own.patient and first_case.setdefault(own.patient, files.name)
        cases.append(
            Case(
                name=files.name,
                images=files.images,
                masks=files.masks,
                patient=files.patient or first_of_patient,
                split=files.split,
                group=group,
                shape=own.shape,
                spacing=own.spacing,
                class_counts=counts,
                unlabelled=unlabelled,
                intensity=own.intensity,
                digest=own.digest,
                undrawn=coding.undrawn(at),
                is_assisted=own.mask.is_assisted or listing.declared.is_assisted,
                has_nominal_spacing=own.has_nominal_spacing,
            )
        )
    if blank := [case.name for case in cases if not case.is_labelled and len(coding.classes) > 1]:
        listing.notes.append(
            f"Nothing is labelled in {some(blank)}, so they are neither trained nor scored on."
        )
    channels = max((summary.channels for summary in summaries), default=1)
    fingerprint = _fingerprint(cases, summaries, coding)
    return Dataset(
        path,
        tuple(cases),
        channels,
        _has_instances(listing, coding),
        fingerprint,
        listing,
        coding,
        ties,
        stored,
    )


def _fingerprint(cases: list[Case], summaries: list[CaseSummary], coding: Coding) -> str:
    """Stopped runs keep it, so what it is made of must not change: only Python's own literals."""
    content = [
        (c.name, c.split, c.group, c.spacing, own.digest, own.mask_digest)
        for c, own in zip(cases, summaries, strict=True)
    ]
    are_named = any(mask.segments for mask in coding.masks)
    classes = [
        f"MaskClass(value={item.value}, name={item.name!r}, colour={None if are_named else item.colour})"
        for item in coding.classes
    ]
    gaps = [f", {(case.unlabelled, case.undrawn)}" for case in cases if case.unlabelled or case.undrawn]
    text = f"({content}, ({', '.join(classes)}{',' * (len(classes) == 1)}), {coding.indices}{''.join(gaps)})"
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _has_instances(listing: Listing, coding: Coding) -> bool:
    """Outlines always tell objects apart. That is worth learning where there are many of one class."""
    for stated in (listing.options.instances, listing.declared.instances):
        if stated is not None:
            return stated
    if not any(mask.are_objects for mask in coding.masks) or any(case.project for case in listing.cases):
        return coding.numbered
    counts = [count for indices in coding.indices if (count := indices.count(1))]
    return len(coding.classes) == 2 and sum(counts) >= 2 * len(counts)


def _check_kinds(listing: Listing, summaries: list[CaseSummary]) -> None:
    """Refuse the cases that differ in kind from most."""
    kinds = []
    for case, own in zip(listing.cases, summaries, strict=True):
        noun = "volume" if len(own.shape) == 3 else "picture"
        plain = own.channels == 1 or (noun == "picture" and own.channels == 3 and len(case.images) <= 1)
        kinds.append(f"a {noun}" if plain else f"a {noun} of {own.channels} channels")
    usual = max(Counter(kinds).items(), key=lambda item: item[1], default=("", 0))[0]
    for case, kind in zip(listing.cases, kinds, strict=True):
        if kind != usual:
            listing.refuse(
                case.subject,
                f"is {kind}, but the usual case here is {usual}",
                "Keep one kind of image, with the same channels, in a data set",
            )
