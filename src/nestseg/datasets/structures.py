"""Cases with one mask for each structure, such as `liver` and `portalvein`."""

import re
from dataclasses import replace

from nestseg.datasets.listing import Listing
from nestseg.datasets.options import choose_labels
from nestseg.scans import MaskClass, scan_name

WORDS = re.compile(r"(?![a-f\d]+$)[^\W\d].*")
"""A name that is neither a number nor a hash."""


def name_structures(listing: Listing, labels: str | None) -> None:
    """Number the structures, and blank the names of those that `labels` does not ask for."""
    are_structures = not listing.instances and _files_name_structures(listing)
    cases = [entry for entry in listing.entries if entry.file_per_object]
    one_name = len({scan_name(entry.masks[0]) for entry in cases if entry.masks}) == 1
    if all(len(entry.masks) == 1 for entry in cases) and (one_name or not are_structures):
        # Each case's whole mask merely lies in a folder of its own, and may hold several classes.
        listing.entries = [replace(entry, file_per_object=False) for entry in listing.entries]
    elif are_structures:
        listing.entries = [
            replace(entry, structures=tuple(map(scan_name, entry.masks)), file_per_object=False)
            if entry.file_per_object
            else entry
            for entry in listing.entries
        ]
    names = sorted({name for entry in listing.entries for name in entry.structures})
    if not names:
        return
    listing.label_names = dict(enumerate(names, 1))
    if labels:
        # Dropped before overlaps are settled, so that an unwanted vessel leaves no hole in the liver.
        classes = [MaskClass(value=value, name=name) for value, name in listing.label_names.items()]
        wanted = {item.name for merged in choose_labels(labels, classes) for item in merged}
        listing.entries = [
            replace(entry, structures=tuple(name if name in wanted else "" for name in entry.structures))
            for entry in listing.entries
        ]


def _files_name_structures(listing: Listing) -> bool:
    """Structures have names that recur from case to case; objects have numbers, such as `cell_07`."""
    cases = [entry for entry in listing.entries if entry.file_per_object]
    names = [scan_name(mask) for entry in cases for mask in entry.masks]
    recur = len(cases) == 1 or len(set(names)) < len(names)
    return recur and all(map(WORDS.fullmatch, names)) and not all(name[-1].isdigit() for name in names)
