"""Images and masks whose folders do not mirror each other, as in BIDS, or whose names have no known word."""

from pathlib import Path

from nestseg.datasets.layouts.files import folders_below, is_named_as_mask, looks_like_mask
from nestseg.datasets.layouts.folders import role_of
from nestseg.datasets.layouts.listing import CaseFiles, Listing
from nestseg.datasets.layouts.pairing import NO_NAME, pair_files, stem_among
from nestseg.datasets.layouts.references import split_by_folders
from nestseg.scans import scan_name
from nestseg.scans.names import format_of

DEEPEST = 5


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
