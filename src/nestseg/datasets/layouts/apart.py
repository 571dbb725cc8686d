"""Masks that are given apart from their images, or without any."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from nestseg.datasets.layouts.checking import checked
from nestseg.datasets.layouts.files import (
    FURTHER_MASK,
    contents,
    mask_contents,
    mask_name,
    outline_files,
    with_mask_folder,
)
from nestseg.datasets.layouts.finding import list_dataset
from nestseg.datasets.layouts.listing import CaseFiles, Listing, some
from nestseg.datasets.layouts.pairing import as_sources, match_names, pair
from nestseg.datasets.layouts.references import (
    dicom_labels,
    is_coco,
    pair_coco,
    pair_dicom,
)
from nestseg.datasets.masks.declared import LEGEND, with_dataset_json
from nestseg.datasets.options import DataOptions, folded
from nestseg.errors import InputError
from nestseg.formats import ScanSource, find_scans, is_dicom_folder, read_outlines, scan_name
from nestseg.formats.affixes import MASK_SUFFIX
from nestseg.project_folder import MOST_CHANNEL_FILES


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
    unmatched: list[Path] = []
    if _are_coco(files):
        listing.cases = pair_coco(files, sources, Listing() if images.is_file() else listing)
    elif len(sources) == 1 and files == [masks]:
        listing.cases = [CaseFiles(sources[0].name, sources[0].paths, (masks,), image=sources[0].image)]
    else:
        by_names = Listing(options)
        listing.cases, unmatched = _pair_by_names(images, sources, files, by_names, every_image)
        if not listing.cases and (labels := dicom_labels(masks)):
            listing.cases, unmatched = pair_dicom(labels, sources, listing, every_image=every_image), []
        elif not listing.cases and len(sources) == 1 and sources[0].paths == (images,):
            listing.cases, unmatched = [with_mask_folder(CaseFiles(sources[0].name, (images,), (masks,)))], []
        else:
            listing.notes, listing.problems = by_names.notes, by_names.problems
    if unmatched and every_image:
        listing.notes.append(f"Masks without an image are not used: {some([m.name for m in unmatched])}.")
    for mask in () if every_image else unmatched:
        listing.refuse(mask, f"has no image in {images}", "Add it, or give the mask its image's name")
    if not listing.cases and not listing.problems:
        listing.refuse(masks, f"holds no masks for {images}", "Give each mask its image's name")
    return checked(listing)


def list_masks(path: Path, options: DataOptions) -> Listing:
    """Masks without their images: one, or a folder of them. Each is named for its file."""
    listing, files = _listing_of(path, options), _mask_files(path)
    if _are_coco(files):
        listing.cases = [
            CaseFiles(scan_name(path / Path(outlines.image or "").name), (), (file,), coco_image=at)
            for file in files
            for at, outlines in enumerate(read_outlines(file))
        ]
        return checked(listing)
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
    return checked(listing)


def _mask_files(path: Path) -> list[Path]:
    """Beside masks, subfolders hold other things, such as overlays."""
    if not path.exists():
        raise InputError(path, "does not exist", "Give a mask, or a folder of masks")
    if path.is_file() or is_dicom_folder(path):
        return [path]
    files, folders = mask_contents(path)
    return files or [folder for folder in folders if any(mask_contents(folder))]


def _are_coco(files: list[Path]) -> bool:
    return bool(files) and all(map(is_coco, files))


def _pair_by_names(
    images: Path, sources: list[ScanSource], masks: list[Path], listing: Listing, every_image: bool
) -> tuple[list[CaseFiles], list[Path]]:
    """Where `masks/p1/` mirrors `images/p1/`, it holds those images' masks, not one case's structures."""
    cases, unmatched = [], []
    for folder in [mask for mask in masks if mask.is_dir()]:
        own = {
            source.paths[0]: source for source in sources if source.paths[0].parent == images / folder.name
        }
        files = mask_contents(folder)[0]
        if len(match_names(map(scan_name, own), files)[1]) < len(files):
            found, rest = pair(as_sources(own), files, listing, every_image=every_image)
            cases += [replace(case, name=own[case.images[0]].name) for case in found]
            unmatched += rest
            sources = [source for source in sources if source.paths[0] not in own]
            masks = [mask for mask in masks if mask != folder]
    found, rest = pair(_as_named(sources, masks), masks, listing, every_image=every_image)
    return cases + found, unmatched + rest


def _listing_of(masks: Path, options: DataOptions) -> Listing:
    """With what the masks' folder says of them. That it holds the labels, the user has said."""
    listing = Listing(options.model_copy(update={"mask_folder": masks.absolute().name}))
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


def list_references(path: Path, images: Path | None, options: DataOptions) -> Listing:
    """A data set, or masks with or without their `images`."""
    if path.suffix.lower() in (".csv", ".tsv", ".txt") or path.name in ("dataset.json", "project.json"):
        return list_dataset(path, options)
    may_have_images = (path.is_dir() and not is_dicom_folder(path)) or (not images and is_coco(path))
    if may_have_images and not (path / LEGEND).exists() and (listing := list_dataset(path, options)).cases:
        return listing
    return list_apart(images, path, options, every_image=False) if images else list_masks(path, options)
