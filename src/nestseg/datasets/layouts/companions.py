"""Finding `instances/`, `classes/` and `unlabelled/`, in a folder of masks or beside it."""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from nestseg.datasets.layouts.files import mask_name
from nestseg.datasets.layouts.listing import Listing, split_in, words_of
from nestseg.datasets.layouts.pairing import match_names
from nestseg.datasets.masks.by_value import BINARY_VALUES
from nestseg.datasets.masks.companions import (
    CLASSES,
    FOLDERS,
    INSTANCES,
    UNLABELLED,
    Companions,
    companion_paths,
)
from nestseg.datasets.masks.values import colour_codes, count_values
from nestseg.errors import InputError
from nestseg.formats import is_outline_file, read_mask
from nestseg.formats.affixes import MASK_AFFIX
from nestseg.formats.folder import Folder
from nestseg.formats.sources import looks_like_mask

SAMPLE = 16


def attach_companions(listing: Listing) -> None:
    by_folder = defaultdict(list)
    for at, case in enumerate(listing.cases):
        if len(case.masks) == 1 and case.structures is None and not case.project:
            by_folder[case.masks[0].parent].append(at)
    found: dict[int, dict[str, Path]] = defaultdict(dict)
    for folder, positions in by_folder.items():
        places = {mask_name(listing.cases[at].masks[0]): at for at in positions}
        for role, other in _companion_folders(folder).items():
            files, folders = (held := Folder(other)).files, [each.path for each in held.subfolders]
            if role == UNLABELLED and not any(map(looks_like_mask, files[:1])):
                continue  # the images that nobody has labelled
            for name, paths in match_names(places, [*files, *folders])[0].items():
                found[places[name]] |= {role: paths[0]} if paths else {}
    _drop_unwanted(listing, found)
    legend, numbers_objects = listing.declared.classes, listing.declared.instances
    are_typed = any(own.get(CLASSES, Path()).is_file() for own in found.values())
    for at in (at for positions in by_folder.values() for at in positions):
        case, own = listing.cases[at], found[at]
        mask, classes = case.masks[0], own.get(CLASSES)
        undrawn = _undrawn(companion_paths(mask, legend).undrawn, len(legend)) if legend else ()
        if are_typed and not classes:
            listing.refuse(mask, f"has no namesake in {CLASSES}/, as the other masks have", "Add it")
        elif (own or undrawn) and not is_outline_file(mask):
            numbers, values = (mask, None) if numbers_objects else (own.get(INSTANCES), mask)
            whole = Folder(classes).files if classes and classes.is_dir() else []
            if classes and classes.is_file():
                numbers, values = own.get(INSTANCES, mask), classes
            numbers = None if listing.options.instances is False and values else numbers
            parts = Companions(numbers, values, tuple(whole), own.get(UNLABELLED), undrawn, legend)
            listing.cases[at] = replace(case, companions=parts)
    if are_typed or (not legend and any(INSTANCES in own for own in found.values())):
        listing.notes.append(
            f"The masks are read with {CLASSES if are_typed else INSTANCES}/, as objects of one class each."
        )


def _companion_folders(masks: Path) -> dict[str, Path]:
    """`masks/train/` has its companions in `masks/train/classes/`, `classes/train/` or `train_classes/`."""
    masks = masks.absolute()
    homes = [(masks, Path())]
    for folder in (masks, masks.parent):
        if MASK_AFFIX.search(folder.name) or _role(folder) == INSTANCES:
            homes.append((folder.parent, masks.relative_to(folder)))
    found = {}
    for home, below in reversed(homes):
        with suppress(OSError):
            for folder in home.iterdir():
                is_own = home == masks or split_in(folder.name) == split_in(masks.relative_to(home).parts[0])
                other = folder / below
                if is_own and _role(folder) in FOLDERS and other != masks and other.is_dir():
                    found[_role(folder)] = other
    return found


def _role(folder: Path) -> str:
    return " ".join(word for word in words_of(folder.name) if not split_in(word))


def _drop_unwanted(listing: Listing, found: dict[int, dict[str, Path]]) -> None:
    """Beside a person's masks of one class, numbers are a second way to label, which `--instances` picks."""
    alone = [at for at, own in found.items() if own.keys() == {INSTANCES}]
    if not alone or listing.declared.classes or any(CLASSES in own for own in found.values()):
        return
    is_wanted = listing.options.instances is not False
    if is_wanted and _have_several_classes([listing.cases[at].masks[0] for at in alone]):
        return
    for at in alone:
        numbers = found[at].pop(INSTANCES)
        if listing.options.instances:
            listing.cases[at] = replace(listing.cases[at], masks=(numbers,))
    if listing.options.instances is None:
        listing.notes.append(f"{INSTANCES}/ is not used. --instances reads the objects that it numbers.")


def _have_several_classes(masks: Sequence[Path]) -> bool:
    """Judged by a few, spread over all."""
    values: set[int] = set()
    for path in masks[:: -(-len(masks) // SAMPLE)]:
        with suppress(InputError):
            scan = read_mask(path)
            codes = colour_codes(scan.array) if scan.channels == 3 else scan.array
            held, counts = count_values(codes)
            values.update([] if scan.lossy else held[counts > 0.02 * np.count_nonzero(codes)].tolist())
    return len(values - {0}) > 1 and not values <= {0, *BINARY_VALUES}


def _undrawn(path: Path, count: int) -> tuple[int, ...]:
    try:
        return tuple(range(count)[index] for index in json.loads(path.read_bytes())) if path.exists() else ()
    except (OSError, ValueError, TypeError, IndexError) as error:
        raise InputError(path, "is damaged", "Delete it") from error
