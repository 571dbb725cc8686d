"""What is settled and checked across all cases, whichever layout they came from."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from nestseg.datasets.layouts.case_list import own_case_list, read_case_list
from nestseg.datasets.layouts.files import (
    FURTHER_MASK,
    contents,
    mask_contents,
    mask_name,
    outline_files,
    with_mask_folder,
)
from nestseg.datasets.layouts.listing import CaseFiles, Listing, named_apart, some
from nestseg.datasets.layouts.metadata import apply_metadata
from nestseg.datasets.layouts.pairing import pair, sequences_of
from nestseg.datasets.layouts.references import (
    coco_files,
    dicom_labels,
    is_coco,
    pair_coco,
    pair_dicom,
    split_by_folders,
)
from nestseg.datasets.layouts.scattered import pair_anywhere
from nestseg.datasets.layouts.walking import walk
from nestseg.datasets.masks.declared import with_dataset_json, with_legend
from nestseg.datasets.options import DataOptions, folded
from nestseg.errors import InputError
from nestseg.outlines import read_outlines
from nestseg.project_folder import MOST_CHANNEL_FILES, ProjectFolder
from nestseg.scans import ScanSource, find_scans, is_dicom_folder, scan_name
from nestseg.scans.affixes import MASK_SUFFIX
from nestseg.scans.names import format_of
from nestseg.scans.reading import KNOWN_FORMATS

def checked(listing: Listing) -> Listing:
    listing.cases.sort(key=lambda case: case.name)
    _unwrap_lone_masks(listing)
    listing.declared = with_legend(listing.declared, [mask for case in listing.cases for mask in case.masks])
    channels = Counter(sequences_of(case) for case in listing.cases if len(case.images) > 1)
    usual = max(channels, key=lambda names: (channels[names], len(names)), default=())
    first: dict[str, CaseFiles] = {}
    for case in listing.cases:
        if (other := first.setdefault(folded(case.name), case)) is not case:
            listing.refuse(case.subject, f"has the same name as {other.subject}", "Rename one of them")
        if any("\udc80" <= letter <= "\udcff" for letter in case.name):  # as some archives leave accents
            listing.refuse(ascii(str(case.subject)), "has a name that is not UTF-8", "Rename it")
        if len(case.images) == len(usual) and (own := sequences_of(case)) != usual:
            cause = f"has the channels {', '.join(own)}, but the usual case has {', '.join(usual)}"
            listing.refuse(case.subject, cause, "Give every case the same sequences, under the same names")
    if usual and not usual[0].isdecimal():
        listing.notes.append(f"Each case's files are its channels: {', '.join(usual)}.")
    return listing


def _unwrap_lone_masks(listing: Listing) -> None:
    """Each case's whole mask may merely lie in a folder of its own, and hold several classes."""
    structures = [case.structures for case in listing.cases if case.structures is not None]
    names = {own[0] for own in structures if own}
    is_series = any(case.structures and case.masks[0].is_dir() for case in listing.cases)
    are_serials = len(names) == len(structures) and all(any(map(str.isdigit, name)) for name in names)
    if all(len(own) == 1 for own in structures) and (len(names) == 1 or are_serials) and not is_series:
        listing.cases = [replace(case, structures=None) for case in listing.cases]
