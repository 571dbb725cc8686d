"""Masks that are given apart from their images, or without any."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nestseg.datasets.layouts.checking import checked
from nestseg.datasets.layouts.files import mask_name, masks_in, with_mask_folder
from nestseg.datasets.layouts.finding import by_dicom, list_dataset, list_project, with_pairs
from nestseg.datasets.layouts.folders import role_of
from nestseg.datasets.layouts.listing import CaseFiles, Listing, is_numbered
from nestseg.datasets.layouts.pairing import pair
from nestseg.datasets.layouts.references import is_coco, pair_coco
from nestseg.datasets.layouts.walking import Walk, masks_of
from nestseg.datasets.masks.declared import LEGEND, with_class_names
from nestseg.datasets.options import DataOptions
from nestseg.errors import InputError
from nestseg.formats import ScanSource, find_scans, is_dicom_folder, read_outlines, scan_name
from nestseg.formats.affixes import FURTHER_MASK, MASK_SUFFIX
from nestseg.formats.folder import Folder
from nestseg.formats.sources import named_parts, with_channels_joined
from nestseg.project_folder import MOST_CHANNEL_FILES, ProjectFolder


def list_apart(images: Path, masks: Path, options: DataOptions, *, every_image: bool) -> Listing:
    """Images and masks that are given apart, each as a file or a folder. Cases have their scans' names."""
    files, sources = _mask_files(masks), find_scans([images], MOST_CHANNEL_FILES, names_masks=False)
    if (project := ProjectFolder(masks)).exists():
        listing = _of_project(project, sources, options)
    elif images.is_dir() and images.samefile(masks):
        listing = list_dataset(images, options, every_image)
    else:
        listing = _paired(images, sources, masks, files, _listing_of(masks, options, every_image))
    by_path = {(source.paths[0], source.image): source for source in sources}
    for at, case in enumerate(listing.cases):
        own = [source for path in case.images if (source := by_path.get((path, case.image)))]
        own = list(with_channels_joined(own, len(own))) if own[1:] else own
        listing.cases[at] = replace(case, name=own[0].name) if len(own) == 1 and not case.region else case
    return listing


def list_masks(path: Path, options: DataOptions) -> Listing:
    """Masks without their images: one, or a folder of them. Each is named for its file."""
    listing, files = _listing_of(path, options), _mask_files(path)
    if files and all(map(is_coco, files)):
        listing.cases = [
            CaseFiles(scan_name(path / Path(outlines.image or "").name), (), (file,), coco_image=at)
            for file in files
            for at, outlines in enumerate(read_outlines(file))
        ]
        return checked(listing)
    if cases := _by_structure(files):
        return checked(replace(listing, cases=cases))
    by_name: dict[str, list[Path]] = {}
    names = {mask_name(file) for file in files}
    for file in sorted(files, key=mask_name):
        further = FURTHER_MASK.fullmatch(name := mask_name(file))
        is_further = further and further[1] in names
        name = further[1] if further and is_further else name
        own = by_name.setdefault(
            name.removesuffix(".seg") if (path / LEGEND).exists() else MASK_SUFFIX.sub("", name), []
        )
        if own and not is_further:
            listing.refuse(file, f"is the same case as {own[0].name}", "Keep only one of them")
        else:
            own.append(file)
    listing.cases = [with_mask_folder(CaseFiles(name, (), tuple(own))) for name, own in by_name.items()]
    if not files:
        listing.refuse(path, "holds no masks", "Give a mask, or a folder of masks")
    return checked(listing)


def _by_structure(folders: list[Path]) -> list[CaseFiles]:
    """Without images, only the numbers tell `masks/liver/p1.png` from `masks/p1/liver.png`."""
    by_case = defaultdict(list)
    for folder in folders:
        if not folder.is_dir() or is_numbered(folder.name) or Folder(folder).dicom_files:
            return []
        for file in masks_in(Folder(folder)):
            by_case[mask_name(file)].append(file)
    if not all(map(is_numbered, by_case)) or not any(files[1:] for files in by_case.values()):
        return []
    return [
        CaseFiles(name, (), tuple(files), tuple(file.parent.name for file in files), may_be_versions=True)
        for name, files in by_case.items()
    ]


def list_references(path: Path, images: Path | None, options: DataOptions) -> Listing:
    """A data set, or masks with or without their `images`."""
    if path.suffix.lower() in (".csv", ".tsv", ".txt") or path.name in ("dataset.json", "project.json"):
        return list_dataset(path, options)
    may_have_images = (path.is_dir() and not is_dicom_folder(path)) or (not images and is_coco(path))
    if may_have_images and not (path / LEGEND).exists() and (listing := list_dataset(path, options)).cases:
        return listing
    return list_apart(images, path, options, every_image=False) if images else list_masks(path, options)


def _paired(
    images: Path, sources: list[ScanSource], masks: Path, files: list[Path], listing: Listing
) -> Listing:
    """By what the masks refer to or are called. One scan and one mask go together whatever that is."""
    if files and all(map(is_coco, files)):
        listing.cases = pair_coco(files, sources, Listing() if images.is_file() else listing)
        return checked(listing)
    whole = CaseFiles(sources[0].name, sources[0].paths, (masks,), image=sources[0].image)
    if len(sources) == 1 and files == [masks]:
        return checked(replace(listing, cases=[whole]))
    other, root = replace(listing, notes=[], problems=[]), Folder(images)
    if images.is_file() or masks.is_file():
        found = pair(sources, files, listing)
    else:
        found = Walk(listing).sides(root, Folder(masks), root)
    if not found.cases and by_dicom(masks, sources, other).cases:
        return checked(other)
    if not found.cases and files and whole.images == (images,) and len(sources) == 1:
        return checked(replace(other, cases=[with_mask_folder(whole)], problems=[]))
    if not with_pairs(listing, found).cases and not listing.problems:
        listing.refuse(masks, f"holds no masks for {images}", "Give each mask its image's name")
    return checked(listing)


def _of_project(project: ProjectFolder, sources: list[ScanSource], options: DataOptions) -> Listing:
    """Its masks of these scans, which are those that it was painted on or their namesakes."""
    by_path = {(source.paths[0].resolve(), source.image): source for source in sources}
    given = {source.name: source for source in sources}
    with suppress(InputError):  # the images have moved
        own = {
            name: by_path.get((each.paths[0].resolve(), each.image))
            for name, each in project.sources().items()
            if not each.region
        }
        given |= {name: source for name, source in own.items() if source}
    listing = list_project(
        project, given | named_parts(project.cases(), given), options, with_predictions=True
    )
    listing.problems = [] if listing.cases else listing.problems
    if unpainted := len(sources) - len({case.slide or case.name for case in listing.cases}):
        listing.notes.append(f"{unpainted} scan(s) have no mask in the project, and are left out.")
    return listing


def _mask_files(path: Path) -> list[Path]:
    """Beside masks, subfolders hold other things, such as overlays."""
    if not path.exists():
        raise InputError(path, "does not exist", "Give a mask, or a folder of masks")
    found = [path] if path.is_file() else masks_of(Folder(path))
    return [file for file in found if not file.is_dir()] or found


def _listing_of(masks: Path, options: DataOptions, needs_every_mask: bool = True) -> Listing:
    """With what the masks' folder says of them. That it holds the labels, the user has said."""
    listing = Listing(
        options.model_copy(update={"mask_folder": masks.absolute().name}), needs_every_mask=needs_every_mask
    )
    if masks.name.casefold() == "instances":
        listing.declared = replace(listing.declared, instances=True)
    if masks.name.startswith("labels") or role_of(masks.name) == "masks":
        listing.declared = with_class_names(listing.declared, masks.parent)
    return listing
