"""What is settled and checked across all cases, whichever layout they came from."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace

from nestseg.datasets.layouts.companions import attach_companions
from nestseg.datasets.layouts.listing import CaseFiles, Listing, is_numbered
from nestseg.datasets.masks.declared import with_legend
from nestseg.datasets.options import folded
from nestseg.errors import InputError
from nestseg.formats import read, read_mask
from nestseg.formats.names import format_of, sequence_names
from nestseg.scans.alignment import RASTERS, NiftiAxes, has_open_axes, shown_axes

VOTERS = 32


def checked(listing: Listing) -> Listing:
    listing.cases.sort(key=lambda case: case.name)
    _unwrap_lone_masks(listing)
    listing.declared = with_legend(listing.declared, [mask for case in listing.cases for mask in case.masks])
    attach_companions(listing)
    _settle_nifti_axes(listing)
    channels = Counter(sequence_names(case.images) for case in listing.cases if len(case.images) > 1)
    usual = max(channels, key=lambda names: (channels[names], len(names)), default=())
    first: dict[str, CaseFiles] = {}
    for case in listing.cases:
        if (other := first.setdefault(folded(case.name), case)) is not case:
            listing.refuse(case.subject, f"has the same name as {other.subject}", "Rename one of them")
        if any("\udc80" <= letter <= "\udcff" for letter in case.name):  # as some archives leave accents
            listing.refuse(ascii(str(case.subject)), "has a name that is not UTF-8", "Rename it")
        if len(case.images) == len(usual) and (own := sequence_names(case.images)) != usual:
            cause = f"has the channels {', '.join(own)}, but the usual case has {', '.join(usual)}"
            listing.refuse(case.subject, cause, "Give every case the same sequences, under the same names")
    if usual and not usual[0].isdecimal():
        listing.notes.append(f"Each case's files are its channels: {', '.join(usual)}.")
    return listing


def _settle_nifti_axes(listing: Listing) -> None:
    """One program wrote a set's square NIfTIs, so the images that show which way round speak for the rest."""
    mixed = [
        (case.masks[0], case.images[0])
        for case in listing.cases
        if case.images
        and case.masks
        and (format_of(case.images[0]) == "nifti") != (format_of(case.masks[0]) == "nifti")
    ]
    if listing.options.nifti_axes or not mixed:
        return
    shown = Counter[NiftiAxes | None]()
    for paths in mixed[:: -(-len(mixed) // VOTERS)]:
        with suppress(InputError):
            if not {*map(format_of, paths)} & {*RASTERS, "arrays"} or not has_open_axes(
                *(pair := (read_mask(paths[0]), read(paths[1])))
            ):
                return
            shown[shown_axes(*pair)] += 1
    if len(agreed := shown.keys() - {None}) == 1 and shown[axes := agreed.pop()] >= 2:
        listing.options = listing.options.model_copy(update={"nifti_axes": axes})
        listing.notes.append(f"The square NIfTI files have their {axes} first, as the images' edges show.")


def _unwrap_lone_masks(listing: Listing) -> None:
    """Each case's whole mask may merely lie in a folder of its own, and hold several classes."""
    structures = [case.structures for case in listing.cases if case.structures is not None]
    names = {own[0] for own in structures if own}
    is_series = any(case.structures and case.masks[0].is_dir() for case in listing.cases)
    are_serials = len(names) == len(structures) and all(map(is_numbered, names))
    if all(len(own) == 1 for own in structures) and (len(names) == 1 or are_serials) and not is_series:
        listing.cases = [replace(case, structures=None) for case in listing.cases]
        listing.declared = replace(listing.declared, file_name=names.pop() if len(names) == 1 else None)
