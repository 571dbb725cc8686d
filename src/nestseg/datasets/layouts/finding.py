"""From what the user names to the files of each case. Faults of single cases are collected, not raised."""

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
    return _checked(listing)


def list_apart(images: Path, masks: Path, options: DataOptions, *, every_image: bool) -> Listing:
    """Images and masks that are given apart, each as a file or a folder."""
    is_one_folder = images.is_dir() and images.resolve() == masks.resolve()
    if is_one_folder and (is_dicom_folder(images) or not contents(images)[0]):
        return list_dataset(images, options)
    files = _mask_files(masks)
    listing, sources = _listing_of(masks, options), find_scans([images], MOST_CHANNEL_FILES)
    if is_one_folder:
        shown = {path.name for source in sources for path in source.paths}
        scans = contents(masks)[0]
        files = [file for file in scans if file.name not in shown] or outline_files(masks, scans)
    elif images.is_dir() and (own := masks.absolute()).is_relative_to(images.absolute()):
        sources = [source for source in sources if not source.paths[0].absolute().is_relative_to(own)]
    trial, unmatched = Listing(options), list[Path]()
    if len(files) < 10 and (cocos := list(filter(is_coco, files))):
        listing.cases = pair_coco(cocos, sources, trial if images.is_file() else listing)
    elif len(sources) == 1 and files == [masks]:
        listing.cases = [CaseFiles(sources[0].name, sources[0].paths, (masks,), image=sources[0].image)]
    else:
        listing.cases, unmatched = pair(_as_named(sources, files), files, trial, every_image=every_image)
        if not listing.cases and (labels := dicom_labels(masks)):
            listing.cases, unmatched = pair_dicom(labels, sources, listing, every_image=every_image), []
        elif not listing.cases and len(sources) == 1 and images.is_file() | is_dicom_folder(images):
            whole = CaseFiles(sources[0].name, sources[0].paths, (masks,))
            listing.cases, unmatched = [with_mask_folder(whole)], []
        else:
            listing.notes, listing.problems = trial.notes, trial.problems
    if unmatched and every_image:
        listing.notes.append(f"Masks without an image are not used: {some([m.name for m in unmatched])}.")
    for mask in () if every_image else unmatched:
        listing.refuse(mask, f"has no image in {images}", "Add it, or give the mask its image's name")
    if not listing.cases and not listing.problems:
        listing.refuse(masks, f"holds no masks for {images}", "Give each mask its image's name")
    return _checked(listing)


def list_masks(path: Path, options: DataOptions) -> Listing:
    """Masks without their images: one, or a folder of them. Each is named for its file."""
    listing, files = _listing_of(path, options), _mask_files(path)
    if len(files) < 10 and (cocos := list(filter(is_coco, files))):
        listing.cases = [
            CaseFiles(scan_name(path / Path(outlines.image or "").name), (), (file,), coco_image=at)
            for file in cocos
            for at, outlines in enumerate(read_outlines(file))
        ]
        return _checked(listing)
    by_name: dict[str, list[Path]] = {}
    names = {mask_name(file) for file in files}
    for file in sorted(files, key=mask_name):
        further = FURTHER_MASK.fullmatch(name := mask_name(file))
        is_further = further and further[1] in names
        own = by_name.setdefault(MASK_SUFFIX.sub("", further[1] if further and is_further else name), [])
        if own and not is_further:
            listing.refuse(file, f"is the same case as {own[0].name}", "Keep only one of them")
        else:
            own.append(file)
    listing.cases = [with_mask_folder(CaseFiles(name, (), tuple(own))) for name, own in by_name.items()]
    if not files:
        listing.refuse(path, "holds no masks", "Give a mask, or a folder of masks")
    return _checked(listing)


def _mask_files(path: Path) -> list[Path]:
    """Beside masks, subfolders hold other things, such as overlays."""
    if not path.exists():
        raise InputError(path, "does not exist", "Give a mask, or a folder of masks")
    if path.is_file() or is_dicom_folder(path):
        return [path]
    files, folders = mask_contents(path)
    return files or [folder for folder in folders if any(mask_contents(folder))]


def _listing_of(masks: Path, options: DataOptions) -> Listing:
    """With what the masks' folder says of them."""
    listing = Listing(options)
    if masks.name.casefold() == "instances":
        listing.declared = replace(listing.declared, instances=True)
    if masks.name.startswith("labels"):
        listing.declared = with_dataset_json(listing.declared, masks.parent)
    return listing


def _as_named(sources: list[ScanSource], masks: list[Path]) -> list[ScanSource]:
    """`p1/ct.nii` is the scan `p1_ct`, and its mask may be called just `p1`."""
    names = {folded(MASK_SUFFIX.sub("", mask_name(mask))) for mask in masks}
    folders = Counter(source.paths[0].parent for source in sources)
    return [
        replace(source, name=folder.name)
        if folded(source.name) not in names and folders[folder] == 1 and folded(folder.name) in names
        else source
        for source in sources
        for folder in [source.paths[0].parent]
    ]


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


def _checked(listing: Listing) -> Listing:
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
