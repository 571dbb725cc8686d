"""Deciding what a listing's masks mean, with every question and note that this raises."""

from collections import Counter
from collections.abc import Iterator, Sequence

from nestseg.datasets.dataset import DataPart, Dataset
from nestseg.datasets.layouts.folders import rival_folders, which_folder
from nestseg.datasets.layouts.listing import Listing, some
from nestseg.datasets.masks.mapping import LabelMapping
from nestseg.datasets.masks.meaning import apply_options, called, map_labels
from nestseg.datasets.masks.questions import (
    ask_about_gaps,
    ask_about_splits,
    ask_about_values,
    looks_like_field_of_view,
)
from nestseg.errors import InputError


def map_part(part: DataPart, *, keep_empty: bool = False) -> None:
    """Find every class that its masks hold. What their values leave open becomes the listing's problems."""
    listing, masks = part.listing, [summary.mask for summary in part.summaries]
    options, declared = listing.options, listing.declared
    part.mapping = whole = map_labels(masks, part.subject, options, declared, keep_empty=keep_empty)
    if not declared.classes:  # a model's masks mean what its legend says
        of_values = ask_about_values(whole, listing.cases, part.subject, options, declared)
        listing.problems += list(_which_folder(whole, listing)) or of_values


def settle(part: DataPart, *, strict: bool = True) -> None:
    """Apply the user's options to its classes, and ask what they leave open."""
    listing = part.listing
    part.mapping = mapping = apply_options(part.mapping, part.subject, listing.options, strict=strict)
    if mapping.unknown or not listing.declared.classes:
        listing.problems += ask_about_splits(mapping, listing.cases, listing.options)
        listing.problems += ask_about_gaps(mapping, listing.cases, part.subject, listing.options)
    listing.notes += [*mapping.notes, *case_notes(mapping, [case.name for case in listing.cases])]


def _which_folder(mapping: LabelMapping, listing: Listing) -> Iterator[InputError]:
    """A folder called `mask` is often the field of view, and the labels lie in another."""
    case = listing.cases[0]
    if listing.options.mask_folder or not (case.images and case.masks):
        return
    images, masks = case.images[0].parent, case.masks[0].parent
    is_suspect = images != masks and looks_like_field_of_view(mapping, range(len(listing.cases)))
    if is_suspect and (rivals := rival_folders(masks, images)):
        yield which_folder([masks, *rivals], f", as {masks.name} looks like a field of view")


def case_notes(mapping: LabelMapping, names: Sequence[str]) -> Iterator[str]:
    masks, total = mapping.masks, len(names)
    undrawn = Counter(index for at in range(total) for index in mapping.undrawn(at))
    if gaps := [f"{called(mapping.classes[index])} in {count}" for index, count in sorted(undrawn.items())]:
        yield f"Of {total} cases, some lack a structure, which is unlabelled there: {some(gaps)}."
    for note in dict.fromkeys(note for mask in masks for note in mask.remarks):
        fillings = (
            text.replace("{case}", name)
            for name, mask in zip(names, masks, strict=True)
            for text in mask.remarks.get(note, ())
        )
        if listed := list(dict.fromkeys(fillings)):
            yield note.format(some(listed, 6))


def scoring_notes(dataset: Dataset) -> Iterator[str]:
    """What bears on training and scores, and not on measurements."""
    if pairs := [" and ".join(called(dataset.classes[index]) for index in pair) for pair in dataset.overlaps]:
        yield f"Some classes overlap, and each is kept whole: {some(pairs, separator='; ')}."
    if assisted := sum(case.is_assisted for case in dataset.cases):
        yield (
            f"{assisted} of {len(dataset.cases)} masks were accepted from a model or imported, so a score "
            "against them shows agreement, not accuracy. They are never validated on."
        )
    elif any(part.listing.declared.classes for part in dataset.parts):
        yield "The masks are a model's predictions, so a score against them shows agreement, not accuracy."
