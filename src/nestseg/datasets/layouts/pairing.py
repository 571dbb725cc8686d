"""Pairing masks with images, or predictions with references, by their names."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from nestseg.datasets.layouts.files import mask_name, with_file_each, with_mask_folder
from nestseg.datasets.layouts.listing import CaseFiles, Listing
from nestseg.datasets.options import folded
from nestseg.errors import InputError
from nestseg.formats import ScanSource, read, scan_name
from nestseg.formats.affixes import ANY_AFFIX, FURTHER_MASK, IMAGE_WORDS, MASK_SUFFIX, MASK_WORDS, SEPARATOR
from nestseg.formats.names import SCAN_ENDINGS, format_of
from nestseg.scans.damage import refusing_damage

CHANNEL = re.compile(r"_\d{4}$")
INNER_ENDING = re.compile(f"(?:{'|'.join(map(re.escape, SCAN_ENDINGS))})(?![a-z\\d])")
"""Labelling tools save the mask of `a.jpg` as `a.jpg.png` or `a.jpg_mask.png`."""
INNER_AFFIX = re.compile(rf"[-_. ]+({MASK_WORDS}|{IMAGE_WORDS})(?=[-_. ])")

NO_NAME = "/"
"""Matches no file."""

T = TypeVar("T")


@lru_cache(maxsize=1 << 16)
def spellings(name: str) -> tuple[str, ...]:
    """A name with ever more of its decoration taken off."""
    name = folded(name)
    bare = INNER_ENDING.sub("", name)
    return name, MASK_SUFFIX.sub("", bare), ANY_AFFIX.sub("", bare), INNER_AFFIX.sub("", bare)


def _stems(name: str) -> Iterator[tuple[str, str]]:
    """Each way to cut a name into a stem and a rest that is no mere number, the longest stem first."""
    for cut in reversed(list(SEPARATOR.finditer(name))):
        if cut.start() and any(map(str.isalpha, name[cut.end() :])):
            yield name[: cut.start()], name[cut.end() :]


def match_names(
    names: Iterable[str], files: Iterable[T], name_of: Callable[[Any], str] = mask_name
) -> tuple[dict[str, list[T]], list[T]]:
    """Give each file to the name that it resembles most. Also returns the files that resemble none."""
    matched: dict[str, list[T]] = {name: [] for name in names}
    owners: list[dict[str, list[str]]] = [defaultdict(list) for _ in spellings("")]
    for name in matched:
        for level, spelling in zip(owners, spellings(name), strict=True):
            level[spelling].append(name)
    unmatched: list[T] = []
    for file in files:
        own = name_of(file)
        spelled = () if own in matched else spellings(own)
        alike = (level[spelling] for level in owners for spelling in spelled if spelling in level)
        found = [own] if own in matched else next(alike, [])
        (matched[found[0]] if len(found) == 1 else unmatched).append(file)
    return matched, unmatched


class Pairs(NamedTuple):
    cases: list[CaseFiles]
    scans: list[ScanSource]
    """Those that are left without a mask."""
    masks: list[Path]
    """Those that are left without a scan."""


def pair(images: Sequence[ScanSource], masks: Sequence[Path], listing: Listing) -> Pairs:
    """A case for each image that a mask is named for."""
    sources = _with_channels_joined(images, masks)
    matched, unmatched = match_names(sources, masks)
    further, unmatched = match_names(sources, unmatched, _first_mask_name)
    bare = [name for name in sources if not matched[name] and not further[name]]
    longer, unmatched = match_names(bare, unmatched, stem_among(bare))
    cases, lacking = [], []
    for name, own in sources.items():
        files = tuple(path for source in own for path in source.paths)
        case = CaseFiles(name, files, (*matched[name], *further[name]), image=own[0].image)
        if not case.masks and not longer[name]:
            lacking += own
        elif len({scan_name(file) for file in files}) < len(files):
            listing.refuse(files[0], f"shares its name with {files[1].name}", "Remove or rename one of them")
        elif missing := _missing_channel(files):
            listing.refuse(
                files[0], f"lacks the channel {missing}", "Add it, or number the channels from 0000"
            )
        elif len(matched[name]) > 1:
            candidates = " and ".join(mask.name for mask in matched[name])
            listing.refuse(files[0], f"has more than one mask: {candidates}", "Keep only one of them")
        elif case.masks:
            cases.append(with_mask_folder(case))
        else:  # such as a_liver and a_spleen
            cases.append(replace(with_file_each(case, longer[name]), may_be_versions=True))
    return Pairs(cases, lacking, unmatched)


def _first_mask_name(path: Path) -> str:
    return match[1] if (match := FURTHER_MASK.fullmatch(mask_name(path))) else NO_NAME


def stem_among(names: Iterable[str]) -> Callable[[Path], str]:
    """Gives the name that a mask's own starts with."""
    known = {folded(name): name for name in names}

    def stem_of(path: Path) -> str:
        stems = (stem for stem, _ in _stems(INNER_ENDING.sub("", folded(mask_name(path)))))
        return next((known[stem] for stem in stems if stem in known), NO_NAME)

    return stem_of


def _with_channels_joined(images: Sequence[ScanSource], masks: Sequence[Path]) -> dict[str, list[ScanSource]]:
    """`a_0000` and `a_0001`, or `a_t1` and `a_t2`, are one case if the only mask for them is `a`'s."""
    mask_names = {spelling for mask in masks for spelling in spellings(mask_name(mask))}
    own_names = {spelling for image in images for spelling in spellings(image.name)}
    sources = defaultdict(list)
    for image in sorted(images, key=lambda image: image.name):
        name = image.name
        if mask_names.isdisjoint(spellings(name)):
            free = (stem for stem, _ in _stems(name) if folded(stem) not in own_names)
            name = next((stem for stem in (CHANNEL.sub("", name), *free) if folded(stem) in mask_names), name)
        sources[name].append(image)
    return sources


def _missing_channel(files: Sequence[Path]) -> str | None:
    """A gap would move the later channels into the wrong places."""
    names = {scan_name(file) for file in files}
    if len(files) == 1 or not all(map(CHANNEL.search, names)):
        return None
    case = CHANNEL.sub("", min(names))
    return next((name for at in range(len(files)) if (name := f"{case}_{at:04}") not in names), None)


def refuse_unless_cines(found: Pairs, listing: Listing) -> None:
    """An image with an axis more than the labelled ones is the cine that they were taken from."""
    frames = (
        {family(scan_name(case.images[0])): case.images[0] for case in found.cases} if found.scans else {}
    )
    for scan in found.scans:
        path, name = scan.paths[0], scan_name(scan.paths[0])
        if (frame := frames.get(family(name))) and _axes(path) > _axes(frame) > 0:
            listing.notes.append("Cines without a mask, beside their labelled frames, are passed over.")
        elif found.masks:
            remedy = f"Name its mask {name}, or pair the files in a CSV list"
            listing.refuse(path, f"has no mask, and {found.masks[0].name} has no image", remedy)
        else:
            listing.refuse(path, "has no mask", f"Add a mask named {name}, or remove the image")


def family(name: str) -> str:
    """A name up to the end of its first number: `patient001` for `patient001_4d`."""
    return re.split(r"(?<=\d)[-_. ]", name)[0]


def _axes(path: Path) -> int:
    """A picture's colours are no axis. A file that cannot be read has none."""
    with suppress(InputError), refusing_damage(path):
        if format_of(path) == "nifti":  # its header says, and a cine is long to decode
            import nibabel

            return sum(length > 1 for length in getattr(nibabel.load(path), "shape", ()))
        return 2 if format_of(path) == "picture" or not (scan := read(path)).is_volume else scan.array.ndim
    return 0
