"""From what the user names to the files of each case. Faults of single cases are collected, not raised."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from nestseg.datasets.layouts.case_list import own_case_list, read_case_list
from nestseg.datasets.layouts.checking import checked
from nestseg.datasets.layouts.listing import CaseFiles, Listing, named_apart
from nestseg.datasets.layouts.metadata import apply_metadata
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
from nestseg.datasets.options import DataOptions, folded
from nestseg.errors import InputError
from nestseg.formats import find_scans, scan_name
from nestseg.formats.names import format_of
from nestseg.formats.reading import KNOWN_FORMATS
from nestseg.project_folder import ProjectFolder

LAYOUT_REMEDY = (
    "Put them in images/ and masks/ under matching names, name the masks' folder with --mask-folder, or list "
    "them in a CSV file. To draw masks, use `nestseg label`"
)


def list_dataset(path: Path, options: DataOptions) -> Listing:
    """A folder of images and masks, a painting project, a CSV list or a COCO file."""
    if not path.exists():
        raise InputError(path, "does not exist", "Give a folder of images and masks, or a CSV list")
    if path.name in ("dataset.json", "project.json"):
        path = path.parent
    if (project := ProjectFolder(path)).exists():
        listing = _list_project(project, options)
    elif path.is_file() and not is_coco(path):
        listing = read_case_list(path, options)
    elif path.is_file():
        has_own_folder = folded(path.absolute().parent.name) == "annotations"
        listing = _list_coco([path], path.absolute().parents[has_own_folder], options)
    elif not (listing := own_case_list(path, options)).cases:
        listing = _list_folder(path, listing)
    if not listing.cases and not listing.problems:
        if options.mask_folder:
            cause = f"holds no images with masks in a folder called {options.mask_folder}"
            listing.refuse(path, cause, "Give --mask-folder the name of a folder beside the images")
        else:
            listing.refuse(path, f"holds no images with masks in {KNOWN_FORMATS}", LAYOUT_REMEDY)
    return checked(listing)


def _list_folder(folder: Path, listing: Listing) -> Listing:
    """By names if they pair anything, then by what the masks refer to, and last by what the files hold."""
    options = listing.options
    listing.cases = walk(folder, listing)
    firsts = [case.masks[0] for case in listing.cases if case.masks]
    are_dicom = all(format_of(mask) == "dicom" for mask in firsts)
    if (
        all(mask.suffix.lower() == ".json" for mask in firsts)
        and not options.mask_folder
        and (files := coco_files(folder))
    ):
        listing = _list_coco(files, folder, options)
    elif not listing.cases or (are_dicom and (listing.problems or listing.notes)):
        listing = _list_archive(folder, listing)
    for guess in (partial(walk, guess_masks=True), pair_anywhere):
        if not (listing.cases or listing.problems):
            guessed = Listing(options)
            guessed.cases = guess(folder, guessed)
            listing = guessed if guessed.cases else listing
    if listing.cases:
        apply_metadata(folder, listing)
    return listing


def _list_archive(folder: Path, by_names: Listing) -> Listing:
    listing = Listing(by_names.options)
    if not (files := dicom_labels(folder)):
        return by_names
    try:
        sources = find_scans([folder])
    except InputError:  # SEGs alone, as references for `evaluate` may be
        return by_names
    listing.cases = split_by_folders(pair_dicom(files, sources, listing), folder)
    return listing if not by_names.cases or len(listing.cases) > len(by_names.cases) else by_names


def _list_coco(files: list[Path], folder: Path, options: DataOptions) -> Listing:
    listing, sources = Listing(options), []
    with suppress(InputError):
        sources = find_scans([folder])
    if sources:
        cases = split_by_folders(pair_coco(files, sources, listing), folder)
        listing.cases = named_apart([replace(case, name=scan_name(case.images[0])) for case in cases])
    return listing


def _list_project(project: ProjectFolder, options: DataOptions) -> Listing:
    if options.channels and (own := project.settings().channels):
        raise InputError(project.path, f"was painted on the channels {own}", "Leave out --channels")
    listing, sources = Listing(options), project.sources()
    for name in project.labelled_cases():
        masks = (project.labels_file(name),)
        if source := sources.get(name):
            listing.cases.append(CaseFiles(name, source.paths, masks, image=source.image, project=project))
        else:
            listing.refuse(masks[0], "has lost its image", "Put the image back among the project's images")
    if not listing.cases and not listing.problems:
        listing.refuse(project.path, "has no painted case", "Paint some with `nestseg label`")
    return listing
