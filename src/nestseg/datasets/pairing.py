"""Pairing masks with images, or predictions with references, by their names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from nestseg.datasets.listing import Entry, Listing
from nestseg.scans import scan_name
from nestseg.scans.affixes import ANY_AFFIX, MASK_SUFFIX
from nestseg.scans.names import FORMATS

CHANNEL = re.compile(r"_\d{4}$")
INNER_ENDING = re.compile(f"(?:{'|'.join(map(re.escape, FORMATS))})(?![a-z\\d])")
"""Labelling tools save the mask of `a.jpg` as `a.jpg.png` or `a.jpg_mask.png`."""


def folded(name: str) -> str:
    """A name whatever its letter case, and however the file system spells its accents."""
    return unicodedata.normalize("NFC", name).casefold()


def _spellings(name: str) -> tuple[str, ...]:
    """A name with ever more of its decoration taken off."""
    name = folded(name)
    bare = INNER_ENDING.sub("", name)
    return name, MASK_SUFFIX.sub("", bare), ANY_AFFIX.sub("", bare)


def match_names(names: Iterable[str], files: Iterable[Path]) -> tuple[dict[str, list[Path]], list[Path]]:
    """Give each file to the name that it resembles most. Also returns the files that resemble none."""
    matched: dict[str, list[Path]] = {name: [] for name in names}
    owners: list[dict[str, list[str]]] = [defaultdict(list) for _ in _spellings("")]
    for name in matched:
        for level, spelling in zip(owners, _spellings(name), strict=True):
            level[spelling].append(name)
    strays: list[Path] = []
    for file in files:
        own = scan_name(file)
        spellings = _spellings(own)
        alike = (level[spelling] for level in owners for spelling in spellings if spelling in level)
        found = [own] if own in matched else next(alike, [])
        if len(found) == 1:
            matched[found[0]].append(file)
        else:
            strays.append(file)
    return matched, strays


def match_predictions(
    entries: Sequence[Entry], files: Iterable[Path]
) -> tuple[dict[str, list[Path]], list[Path]]:
    """As `match_names`, but a file may also be named for the case's image, as `predict` names it."""
    matched, unmatched = match_names((entry.name for entry in entries), files)
    owners = defaultdict(set)
    for entry in entries:
        owners[folded(f"{entry.name}_0000")].add(entry.name)
        for image in entry.images[:1]:
            trail = (*image.absolute().parent.parts, scan_name(image))
            for start in range(len(trail)):
                owners[folded("_".join(trail[start:]))].add(entry.name)
    strays: list[Path] = []
    for file in unmatched:
        names = owners[folded(scan_name(file))]
        (matched[min(names)] if len(names) == 1 else strays).append(file)
    return matched, strays


def pair(images: Sequence[Path], masks: Sequence[Path], listing: Listing) -> list[Entry]:
    """One entry for each image that has exactly one mask. The rest are problems of `listing`."""
    mask_names = {spelling for mask in masks for spelling in _spellings(scan_name(mask))}
    cases = defaultdict(list)
    for image in sorted(images, key=str):
        name = scan_name(image)
        is_channel = folded(CHANNEL.sub("", name)) in mask_names and mask_names.isdisjoint(_spellings(name))
        cases[CHANNEL.sub("", name) if is_channel else name].append(image)

    matched, strays = match_names(cases, masks)
    entries = []
    for name, files in cases.items():
        if len({scan_name(file) for file in files}) < len(files):
            listing.refuse(files[0], f"shares its name with {files[1].name}", "Remove or rename one of them")
        elif missing := _missing_channel(name, files):
            listing.refuse(
                files[0], f"lacks the channel {missing}", "Add it, or number the channels from 0000"
            )
        elif not matched[name]:
            listing.refuse(files[0], "has no mask", f"Add a mask named {name}, or remove the image")
        elif len(matched[name]) > 1:
            candidates = " and ".join(mask.name for mask in matched[name])
            listing.refuse(files[0], f"has more than one mask: {candidates}", "Keep only one of them")
        else:
            entries.append(Entry(name, tuple(files), tuple(matched[name])))
    if strays:
        listing.notes.append(f"Masks without an image are not used: {len(strays)}, such as {strays[0]}.")
    return entries


def _missing_channel(case: str, files: Sequence[Path]) -> str | None:
    """A gap would move the later channels into the wrong places."""
    if len(files) == 1:
        return None
    names = {scan_name(file) for file in files}
    return next((name for at in range(len(files)) if (name := f"{case}_{at:04}") not in names), None)
