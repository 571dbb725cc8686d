"""Images and masks whose folders do not mirror each other, as in BIDS, or whose names have no known word."""

from dataclasses import replace
from pathlib import Path

from nestseg.datasets.layouts.files import folders_below, is_named_as_mask, looks_like_mask, mask_contents
from nestseg.datasets.layouts.folders import role_of
from nestseg.datasets.layouts.listing import CaseFiles, Listing
from nestseg.datasets.layouts.pairing import NO_NAME, as_sources, match_names, pair, pair_files, stem_among
from nestseg.datasets.layouts.references import split_by_folders
from nestseg.formats import scan_name
from nestseg.formats.names import format_of

DEEPEST = 5


def pair_by_structure(images: list[Path], folders: list[Path], listing: Listing) -> list[CaseFiles]:
    """A folder for each structure, as in `masks/liver/a.png`. Nothing if the folders are named for images."""
    if len(match_names(map(scan_name, images), folders)[1]) < len(folders):
        return []
    sources, cases = as_sources(images), dict[str, CaseFiles]()
    for folder in folders:
        for case in pair(sources, mask_contents(folder)[0], listing, every_image=False)[0]:
            before = cases.get(case.name) or replace(case, masks=(), structures=(), may_be_versions=True)
            structures = (*(before.structures or ()), *[folder.name] * len(case.masks))
            cases[case.name] = replace(before, masks=(*before.masks, *case.masks), structures=structures)
    unused = set(images).difference(*(case.images for case in cases.values())) if cases else ()
    for image in sorted(unused):
        listing.refuse(image, "has no mask in any structure's folder", "Add one, or remove the image")
    return list(cases.values())


def pair_anywhere(folder: Path, listing: Listing) -> list[CaseFiles]:
    """By their names alone. Without a word for mask, a mask's name is its image's and something more."""
    files: list[Path] = []
    masks: list[Path] = []
    for each, own in folders_below(folder, DEEPEST):
        trail = map(Path, each.relative_to(folder).parts)
        is_drawn = any(role_of(part, listing.options.mask_folder) == "masks" for part in trail)
        own = [file for file in own if format_of(file) != "dicom"]
        files += own
        masks += [
            file for file in own if is_drawn or (is_named_as_mask(file) and not listing.options.mask_folder)
        ]
    if not masks and not listing.options.mask_folder:
        stem_of = stem_among(map(scan_name, files))
        masks = [file for file in files if stem_of(file) != NO_NAME]
        plain = [file for file in files if stem_of(file) == NO_NAME]
        if not (masks and looks_like_mask(masks[0]) and not looks_like_mask(plain[0])):
            return []
    images = set(files) - set(masks)
    return split_by_folders(pair_files(images, masks, listing), folder) if masks and images else []
