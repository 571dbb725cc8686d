"""From a path to a `Dataset`: pair, decode and check every case."""

import hashlib
import os
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from nestseg.datasets.coding import Coding, decide_coding
from nestseg.datasets.dataset import Case, Dataset
from nestseg.datasets.decoding import Facts, decode, read_image
from nestseg.datasets.grouping import PATIENT_NAME, check_stated_splits, group_cases, name_patients
from nestseg.datasets.in_memory import Cases
from nestseg.datasets.layouts import list_cases
from nestseg.datasets.listing import Entry, Listing
from nestseg.datasets.options import DataOptions, labelled_values, stated_codes
from nestseg.errors import InputError, raise_together
from nestseg.scans import MaskClass, Scan, read_mask
from nestseg.store import ArrayStore

Decoded = tuple[Scan, np.ndarray, Facts] | InputError
NO_OPTIONS = DataOptions()
THREADS = min(4, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
LARGE = 1 << 24
"""Cases with more voxels than this are decoded one at a time, to spare memory."""


def open_dataset(
    data: Path | Cases, options: DataOptions = NO_OPTIONS, store: ArrayStore | Path | None = None
) -> Dataset:
    """Check every case, and raise one error that lists every problem.

    With a `store`, files are decoded once and `Dataset.load` maps them from there.
    """
    dataset = survey(data, options, ArrayStore() if isinstance(store, Path) else store)
    raise_together(dataset.problems)
    return dataset


def survey(data: Path | Cases, options: DataOptions = NO_OPTIONS, store: ArrayStore | None = None) -> Dataset:
    """The cases that can be read, with everything else in `Dataset.problems`."""
    listing = Listing()
    try:
        if isinstance(data, Cases):
            listing = data.listing()
            listing.instances = False if options.instances is None and options.labels else options.instances
        else:
            listing = list_cases(data, options)
        if options.group:
            name_patients(listing, options.group)
    except InputError as error:
        listing.problems.append(error)
    path = None if isinstance(data, Cases) else data
    return _assemble(path, options, listing, *_measure(listing, options, store))


def _measure(
    listing: Listing, options: DataOptions, store: ArrayStore | None
) -> tuple[list[Facts], list[tuple[Scan, np.ndarray]]]:
    """Decode every case. Those that cannot be read move from the listing's entries to its problems."""
    readable, measured, stored = [], [], []
    first_case: dict[str, str] = {}
    for entry, result in zip(listing.entries, _decode_all(listing, options), strict=True):
        if isinstance(result, InputError):
            listing.problems.append(result)
            continue
        image, codes, facts = result
        if facts.patient:  # not even a digest of the ID is kept
            facts.patient = first_case.setdefault(facts.patient, entry.name)
        if entry.scans:
            stored.append((image, codes))
        elif store and not listing.problems:
            stored.append((replace(image, array=store.put(image.array)), store.put(codes)))
        readable.append(entry)
        measured.append(facts)
        del result, image, codes
    listing.entries = readable
    return measured, stored if len(stored) == len(readable) else []


def _decode_all(listing: Listing, options: DataOptions) -> Iterator[Decoded]:
    """Decode in order, only a few cases ahead, so that memory follows the case and not the data set."""
    if THREADS == 1:
        yield from (_decode_one(entry, listing, options) for entry in listing.entries)
        return
    with ThreadPoolExecutor(THREADS) as pool:
        pending: deque[Future[Decoded]] = deque()
        largest, ahead = 0, 0
        for entry in listing.entries:
            pending.append(pool.submit(_decode_one, entry, listing, options))
            while len(pending) > ahead:
                result = pending.popleft().result()
                if not isinstance(result, InputError):
                    largest = max(largest, result[0].array.size)
                    ahead = 0 if largest > LARGE else 2 * THREADS
                yield result
                del result
        while pending:
            yield pending.popleft().result()


def _decode_one(entry: Entry, listing: Listing, options: DataOptions) -> Decoded:
    image = None
    try:
        image = read_image(entry, options)
        return image, *decode(entry, listing.label_names, image)
    except InputError as error:
        problems = error.problems
        if image is None:
            try:
                read_mask(entry.masks[0])
            except InputError as other:
                problems += other.problems
        error.__cause__ = error.__context__ = None  # their frames hold the pixels
        return error.with_traceback(None)


def _assemble(
    path: Path | None,
    options: DataOptions,
    listing: Listing,
    facts: list[Facts],
    stored: list[tuple[Scan, np.ndarray]],
) -> Dataset:
    channels = _check_kinds(listing, facts)
    coding = _decide_classes(path or "Cases", options, listing, facts)
    groups = group_cases(listing, facts)
    check_stated_splits(listing, groups)
    cases = []
    for entry, fact, group, indices in zip(listing.entries, facts, groups, coding.indices, strict=True):
        unlabelled, *counts = map(
            int, np.bincount(np.add(indices, 1), fact.census.counts, len(coding.classes) + 1)
        )
        cases.append(
            Case(
                name=entry.name,
                images=entry.images,
                masks=entry.masks,
                patient=entry.patient or fact.patient,
                split=entry.split,
                group=group,
                shape=fact.shape,
                spacing=fact.spacing,
                class_counts=tuple(counts),
                unlabelled=unlabelled,
                intensity=fact.intensity,
                digest=fact.digest,
            )
        )
    content = [
        (c.name, c.split, c.group, c.spacing, f.digest, f.mask_digest)
        for c, f in zip(cases, facts, strict=True)
    ]
    fingerprint = hashlib.sha256(repr((content, coding.classes, coding.indices)).encode()).hexdigest()[:32]
    has_instances = coding.numbered if listing.instances is None else listing.instances
    knows_patients = any(case.patient or PATIENT_NAME.search(case.name) for case in cases)
    return Dataset(
        path,
        tuple(cases),
        channels,
        has_instances,
        knows_patients,
        fingerprint,
        options,
        listing,
        coding,
        stored,
    )


def _check_kinds(listing: Listing, facts: list[Facts]) -> int:
    """Refuse the cases that differ in kind from most, and return the number of channels."""
    kinds = []
    for entry, fact in zip(listing.entries, facts, strict=True):
        noun = "volume" if len(fact.shape) == 3 else "picture"
        plain = fact.channels == 1 or (noun == "picture" and fact.channels == 3 and len(entry.images) <= 1)
        kinds.append(f"a {noun}" if plain else f"a {noun} of {fact.channels} channels")
    usual = max(Counter(kinds).items(), key=lambda item: item[1], default=("", 0))[0]
    for entry, kind in zip(listing.entries, kinds, strict=True):
        if kind != usual:
            listing.refuse(
                entry.subject,
                f"is {kind}, but the usual case here is {usual}",
                "Keep one kind of image, with the same channels, in a data set",
            )
    return max((fact.channels for fact in facts), default=1)


def _decide_classes(path: Path | str, options: DataOptions, listing: Listing, facts: list[Facts]) -> Coding:
    censuses = [fact.census for fact in facts]
    values = [census.values for census in censuses]
    undecided = Coding((MaskClass(value=0),), values, [[0] * len(codes) for codes in values])
    if not facts:
        return undecided
    try:
        coding = decide_coding(
            censuses,
            path,
            names=listing.label_names,
            instances=listing.instances,
            known=labelled_values(options.labels),
            background=next(iter(stated_codes(options.background)), None),
            unlabelled=stated_codes(options.unlabelled),
        )
        if options.labels:
            coding = coding.keeping(options.labels)
        coding.check_size(path)
        if any(item.name == "ignore" for item in coding.classes) and not options.labels:
            raise InputError(
                path,
                "the masks use nnU-Net's ignore label, and nestseg learns only from fully labelled images",
                "Label those regions, or name the true classes with --labels to make them background",
            )
    except InputError as error:
        listing.problems.append(error)
        return undecided
    if max(map(max, coding.indices)) < 1:
        listing.refuse(path, "every mask is empty", "Check that the masks were saved with their labels")
    return coding
