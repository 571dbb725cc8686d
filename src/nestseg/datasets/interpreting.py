"""Deciding what a listing's masks mean, with every question and note that this raises."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from nestseg.datasets.layouts.folders import rival_folders, which_folder
from nestseg.datasets.layouts.listing import Listing, some
from nestseg.datasets.masks.coding import Coding
from nestseg.datasets.masks.declared import Declared
from nestseg.datasets.masks.meaning import apply_options, called
from nestseg.datasets.masks.questions import (
    ask_about_gaps,
    ask_about_splits,
    ask_about_values,
    looks_like_field_of_view,
)
from nestseg.errors import InputError


def settle(whole: Coding, listing: Listing, subject: Path | str, *, strict: bool = True) -> Coding:
    """Apply the user's options to the `whole` coding. What they leave open becomes the listing's problems."""
    cases, options = listing.cases, listing.options
    coding = apply_options(whole, subject, options, strict=strict)
    if not listing.declared.classes:  # a model's masks mean what its legend says
        of_values = ask_about_values(whole, cases, subject, options, listing.declared)
        listing.problems += list(_which_folder(whole, listing)) or of_values
        listing.problems += ask_about_splits(coding, cases, options)
        listing.problems += ask_about_gaps(coding, cases, subject, options)
    return coding.noting(*_notes(coding, [case.name for case in cases]))


def _which_folder(coding: Coding, listing: Listing) -> Iterator[InputError]:
    """A folder called `mask` is often the field of view, and the labels lie in another."""
    case = listing.cases[0]
    if listing.options.mask_folder or not (case.images and case.masks):
        return
    images, masks = case.images[0].parent, case.masks[0].parent
    is_suspect = images != masks and looks_like_field_of_view(coding, range(len(listing.cases)))
    if is_suspect and (rivals := rival_folders(masks, images)):
        yield which_folder([masks, *rivals], f", as {masks.name} looks like a field of view")


def _notes(coding: Coding, names: Sequence[str]) -> Iterator[str]:
    masks, total = coding.masks, len(names)
    undrawn = Counter(index for at in range(total) for index in coding.undrawn(at))
    if gaps := [f"{called(coding.classes[index])} in {count}" for index, count in sorted(undrawn.items())]:
        yield f"Of {total} cases, some lack a structure, which is unlabelled there: {some(gaps)}."
    if shapes := [
        f"{shape} in {name}" for name, mask in zip(names, masks, strict=True) for shape in mask.left_out
    ]:
        yield f"Shapes that enclose no area are left out: {some(list(dict.fromkeys(shapes)), 8)}."
    if numbered := next((mask.numbered_names for mask in masks if mask.numbered_names), None):
        yield f"{some(numbered, 2)} are read as objects of one class. --no-instances makes each a class."
    if turned := [name for name, mask in zip(names, masks, strict=True) if mask.may_be_unturned]:
        yield (
            f"The EXIF rotation tag of {some(turned)} was applied, and the masks have none, so they may not "
            "follow it. Check the overlays of `nestseg inspect --out`, and remove the tag if they are turned."
        )


def scoring_notes(coding: Coding, declared: Declared) -> Iterator[str]:
    """What bears on training and scores, and not on measurements."""
    masks, total = coding.masks, len(coding.masks)
    if pairs := [" and ".join(called(coding.classes[i]) for i in pair) for pair in coding.overlaps]:
        yield f"Some classes overlap, and each is kept whole: {some(pairs, separator='; ')}."
    if assisted := sum(mask.is_assisted or declared.is_assisted for mask in masks):
        yield (
            f"{assisted} of {total} masks were accepted from a model or imported, so a score against them "
            "shows agreement, not accuracy. They are never validated on."
        )
    elif declared.classes:
        yield "The masks are a model's predictions, so a score against them shows agreement, not accuracy."
