"""From a path to a `Dataset`: pair, decode and check every case."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from nestseg.datasets.dataset import Case, DataPart, Dataset
from nestseg.datasets.decoding import CaseSummary, Reader, decode_all, read_case
from nestseg.datasets.given import GivenData, data_list
from nestseg.datasets.in_memory import Cases
from nestseg.datasets.interpreting import map_part, scoring_notes, settle
from nestseg.datasets.joining import join_cases, share_classes
from nestseg.datasets.layouts.apart import list_apart
from nestseg.datasets.layouts.finding import list_dataset
from nestseg.datasets.layouts.listing import Listing, some
from nestseg.datasets.masks.mapping import LabelMapping
from nestseg.datasets.options import NO_OPTIONS, DataOptions
from nestseg.datasets.patients import check_stated_splits, group_cases, name_patients
from nestseg.errors import InputError, raise_together
from nestseg.labels import MaskClass
from nestseg.scans import parse_pixel_size
from nestseg.store import ArrayStore


def open_dataset(
    data: GivenData, options: DataOptions = NO_OPTIONS, store: ArrayStore | None = None
) -> Dataset:
    """Check every case of one DATA or of several, and raise one error that lists every problem.

    With a `store`, files are decoded once and `Dataset.read` maps them from there.
    """
    dataset = survey(data, options, store)
    raise_together(dataset.problems)
    return dataset


def survey(data: GivenData, options: DataOptions = NO_OPTIONS, store: ArrayStore | None = None) -> Dataset:
    """The cases that can be read, with everything else in `Dataset.problems`."""
    parts = [
        decoded(None, listed(each.listing, options), store)
        if isinstance(each, Cases)
        else decoded(each, listed(partial(list_dataset, each), options), store)
        for each in data_list(data)
    ]
    _decide_classes(parts, keep_empty=False)
    dataset = assembled(parts)
    listing = dataset.listing
    _check_kinds(listing, [part.summaries[at] for part, at in dataset.places.values()])
    if dataset.cases and not listing.problems and not any(any(c.class_counts[1:]) for c in dataset.cases):
        listing.refuse(
            dataset.subject, "every mask is empty", "Check that the masks were saved with their labels"
        )
    listing.notes += scoring_notes(dataset)
    check_stated_splits(listing, dataset.grouping)
    return dataset


def open_masks(
    images: Path | Cases,
    masks: Path | None,
    options: DataOptions = NO_OPTIONS,
    store: ArrayStore | None = None,
    *,
    every_image: bool = True,
) -> Dataset:
    """Masks or a project apart from their images, or `Cases`. All may be empty, and the images of any kinds.

    Cases are named as `predict` names them. Unless `every_image` needs a mask, the others are left out.
    """
    if isinstance(images, Cases):
        listing = listed(images.listing, options)
    else:
        listing = listed(partial(list_apart, images, masks or images, every_image=every_image), options)
    part = decoded(masks, listing, store, to_learn=False)
    _decide_classes([part], keep_empty=True)
    raise_together(listing.problems)
    if len(part.mapping.classes) == 1:  # finding nothing is a result too
        part.mapping = replace(part.mapping, classes=(*part.mapping.classes, MaskClass(value=1)))
    return assembled([part])


def listed(find: Callable[[DataOptions], Listing], options: DataOptions) -> Listing:
    listing = Listing(options)
    try:
        if options.pixel_size is not None:
            parse_pixel_size(options.pixel_size)
        listing = find(options)
        name_patients(listing)
    except InputError as error:
        listing.problems.append(error)
    return listing


def decoded(
    path: Path | None,
    listing: Listing,
    store: ArrayStore | None,
    to_learn: bool = True,
    read: Reader = read_case,
) -> DataPart:
    summaries, stored = decode_all(listing, store, to_learn=to_learn, read=read)
    return DataPart(path, listing, summaries, stored, _undecided(summaries), read)


def _undecided(summaries: Sequence[CaseSummary]) -> LabelMapping:
    masks = [replace(summary.mask, overlaps={}, segments=None) for summary in summaries]
    class_of = [dict.fromkeys(mask.values, 0) for mask in masks]
    return LabelMapping((MaskClass(value=0),), masks, class_of, [False] * len(masks))


def _decide_classes(parts: Sequence[DataPart], keep_empty: bool) -> None:
    try:
        if all(part.summaries for part in parts):
            for part in parts:
                map_part(part, keep_empty=keep_empty or (part.is_project and len(parts) > 1))
            share_classes(parts)
            for part in parts:
                settle(part)
    except InputError as error:
        parts[0].listing.problems.append(error)
        for part in parts:
            part.mapping = _undecided(part.summaries)


def assembled(parts: Sequence[DataPart]) -> Dataset:
    listing, places = join_cases(parts)
    summaries = [part.summaries[at] for part, at in places]
    digests = [own.digest if own.intensity[0] < own.intensity[1] else None for own in summaries]
    small = [own.thumbnails for own in summaries if own.thumbnails is not None]
    grouping = group_cases(listing, [own.patient for own in summaries], digests, small)
    cases = []
    for position, (files, (part, at)) in enumerate(zip(listing.cases, places, strict=True)):
        own, (unlabelled, counts) = part.summaries[at], part.mapping.counts(at)
        cases.append(
            Case(
                name=files.name,
                images=files.images,
                masks=files.masks,
                patient=grouping.patients[position],
                split=files.split,
                group=grouping.groups[position],
                shape=own.shape,
                spacing=own.spacing,
                class_counts=counts,
                unlabelled=unlabelled,
                intensity=own.intensity,
                digest=own.digest,
                undrawn=part.mapping.undrawn(at),
                is_assisted=own.mask.is_assisted or part.listing.declared.is_assisted,
                has_nominal_spacing=own.has_nominal_spacing,
            )
        )
    if blank := [case.name for case in cases if not case.is_labelled and len(case.class_counts) > 1]:
        listing.notes.append(
            f"Nothing is labelled in {some(blank)}, so they are neither trained nor scored on."
        )
    with_objects = {part for part in parts if _has_instances(part)}
    has_instances = 2 * sum(part in with_objects for part, _ in places) > len(places)
    by_name = {case.name: place for case, place in zip(cases, places, strict=True)}
    return Dataset(tuple(cases), has_instances, listing, grouping, parts, by_name)


def _has_instances(part: DataPart) -> bool:
    """Outlines always tell objects apart. That is worth learning where a class has many to an image."""
    listing, mapping = part.listing, part.mapping
    if listing.options.instances is not None:
        return listing.options.instances
    if any(case.companions and case.companions.numbers for case in listing.cases):
        return True
    if listing.declared.instances is not None:
        return listing.declared.instances
    if part.is_project or not any(mask.are_objects for mask in mapping.masks):
        return mapping.has_objects
    objects = Counter(
        (at, index)
        for at, mask in enumerate(mapping.masks)
        for code, segment in (mask.segments or {}).items()
        if segment.size and (index := mapping.class_of[at][code]) > 0
    )
    return objects.total() >= 2 * len(objects) > 0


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
