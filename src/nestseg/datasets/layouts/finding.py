"""From what the user names to the files of each case. Faults of single cases are collected, not raised."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from nestseg.datasets.layouts.case_list import own_case_list, read_case_list
from nestseg.datasets.layouts.checking import checked
from nestseg.datasets.layouts.files import holds_masks
from nestseg.datasets.layouts.folders import MODEL_OUTPUT, role_of
from nestseg.datasets.layouts.listing import CaseFiles, Listing, named_apart, some
from nestseg.datasets.layouts.metadata import apply_metadata
from nestseg.datasets.layouts.pairing import NO_NAME, Pairs, pair, refuse_unless_cines, stem_among
from nestseg.datasets.layouts.references import dicom_labels, is_coco, pair_coco, pair_dicom, split_by_folders
from nestseg.datasets.layouts.walking import Walk
from nestseg.datasets.options import DataOptions, folded
from nestseg.errors import InputError
from nestseg.formats import ScanSource, is_outline_file, scan_name
from nestseg.formats.folder import Folder
from nestseg.formats.names import format_of, unread_refusal
from nestseg.formats.reading import KNOWN_FORMATS
from nestseg.formats.sources import looks_like_mask, scans_below
from nestseg.project_folder import ProjectFolder

LAYOUT_REMEDY = (
    "Put them in images/ and masks/ under matching names, name the masks' folder with --mask-folder, or list "
    "them in a CSV file. To draw masks, use `nestseg label`"
)


def list_dataset(path: Path, options: DataOptions, needs_every_mask: bool = True) -> Listing:
    """A folder of images and masks, a painting project, a CSV list or a COCO file."""
    if not path.exists():
        raise InputError(path, "does not exist", "Give a folder of images and masks, or a CSV list")
    if refusal := unread_refusal(path):
        raise refusal
    if path.name in ("dataset.json", "project.json"):
        path = path.parent
    if (project := ProjectFolder(path)).exists():
        listing = list_project(project, project.sources(), options)
    elif path.is_file() and not is_coco(path):
        listing = read_case_list(path, options)
    elif path.is_file():
        has_own_folder = folded(path.absolute().parent.name) == "annotations"
        listing = _by_coco(Folder(path.absolute().parents[has_own_folder]), Listing(options), [path])
    elif not (listing := own_case_list(path, options)).cases:
        listing = _list_folder(Folder(path), replace(listing, needs_every_mask=needs_every_mask))
    if not listing.cases and not listing.problems:
        if path.is_dir() and (refusal := next(_unread(Folder(path)), None)):
            listing.problems.append(refusal)
        elif options.mask_folder:
            cause = f"holds no images with masks in a folder called {options.mask_folder}"
            listing.refuse(path, cause, "Give --mask-folder the name of a folder beside the images")
        else:
            listing.refuse(path, f"holds no images with masks in {KNOWN_FORMATS}", LAYOUT_REMEDY)
    return checked(listing)


def _unread(root: Folder) -> Iterator[InputError]:
    """The files that may have been meant as images or masks."""
    for folder in root.below():
        yield from filter(None, map(unread_refusal, folder.others))
        if role_of(folder.name) == "masks" and not holds_masks(folder):
            for path in filter(Path.is_file, folder.others):
                cause = f"is in a format ({path.suffix}) that nestseg reads no masks from"
                yield InputError(path, cause, "Export the masks as PNG, TIFF or NIfTI, or as GeoJSON or COCO")


def list_project(
    project: ProjectFolder,
    sources: dict[str, ScanSource],
    options: DataOptions,
    with_predictions: bool = False,
) -> Listing:
    if (own := project.settings().channels) and options.channels not in (None, own):
        raise InputError(project.path, f"was painted on the channels {own}", "Leave out --channels")
    listing = Listing(options.model_copy(update={"channels": None}) if own else options)
    for name in project.cases():
        masks, record = (project.labels_file(name),), project.record(name)
        if not (record.has_labels or (with_predictions and "predicted" in record.layers)):
            continue
        if source := sources.get(name):
            case = CaseFiles(name, source.paths, masks, image=source.image, project=project)
            listing.cases.append(
                replace(
                    case, with_predictions=with_predictions, region=source.region, slide=source.slide_name
                )
            )
        else:
            listing.refuse(masks[0], "has lost its image", "Put the image back among the project's images")
    if not listing.cases and not listing.problems:
        listing.refuse(project.path, "has no painted case", "Paint some with `nestseg label`")
    return listing


def with_pairs(listing: Listing, found: Pairs) -> Listing:
    """Its cases, and a problem or a note for what is left over."""
    listing.cases = found.cases
    unused = [mask for mask in found.masks if not (found.cases and mask.is_dir())]
    if not listing.needs_every_mask:
        for mask in unused:
            listing.refuse(mask, "has no image", "Add it, or give the mask its image's name")
    elif found.cases or found.masks or listing.problems:
        refuse_unless_cines(found, listing)
        if names := [mask.name for mask in unused if not (found.cases and is_outline_file(mask))]:
            listing.notes.append(f"Masks without an image are not used: {some(names)}.")
    return listing


def _list_folder(folder: Folder, listing: Listing) -> Listing:
    """By names if they pair anything, then by what the masks refer to, and last by what the files hold."""
    found, is_sound = Walk(listing).folder(folder), not listing.problems
    best, firsts = with_pairs(listing, found), [case.masks[0] for case in found.cases]

    def blank() -> Listing:
        return Listing(listing.options, declared=listing.declared, needs_every_mask=listing.needs_every_mask)

    if all(mask.suffix.lower() == ".json" for mask in firsts) and not listing.options.mask_folder:
        outlines = (each.outlines for each in folder.below() if len(each.trail) <= 2)
        if files := [file for own in outlines if len(own) < 10 for file in own if is_coco(file)]:
            best, is_sound = _by_coco(folder, blank(), files), False
    if all(format_of(mask) == "dicom" for mask in firsts) and (not firsts or best.problems or best.notes):
        other = by_dicom(folder.path, _scans(folder), blank())
        other.cases = split_by_folders(other.cases, folder.path)
        best = other if len(other.cases) > len(best.cases) or (other.problems and not best.cases) else best
        is_sound = is_sound and best is not other
    if is_sound and not best.cases and (guessed := (walk := Walk(blank(), True)).folder(folder)).cases:
        best = with_pairs(walk.listing, guessed)
    if is_sound and not best.cases and (guessed := _anywhere(folder, found, other := blank())).cases:
        best = with_pairs(other, guessed)
    if best.cases:
        apply_metadata(folder, best)
    return best


def by_dicom(masks: Path, sources: list[ScanSource], listing: Listing) -> Listing:
    files = (
        [file for each in Folder(masks).below() for file in each.dicom_files] if masks.is_dir() else [masks]
    )
    if files and (labels := dicom_labels(files)) and sources:
        listing.cases = pair_dicom(labels, sources, listing)
    return listing


def _by_coco(folder: Folder, listing: Listing, files: list[Path]) -> Listing:
    if sources := _scans(folder):
        cases = split_by_folders(pair_coco(files, sources, listing), folder.path)
        listing.cases = named_apart([replace(case, name=scan_name(case.images[0])) for case in cases])
    return listing


def _scans(folder: Folder) -> list[ScanSource]:
    return list(scans_below(folder, defaultdict(list)))


def _anywhere(folder: Folder, left: Pairs, listing: Listing) -> Pairs:
    """By names alone, as in BIDS. Without a word for mask, a mask's name is its image's and more."""
    chosen = listing.options.mask_folder
    trails = {scan.paths[0]: scan.paths[0].relative_to(folder.path).parts[:-1] for scan in left.scans}
    files = [f for f in trails if format_of(f) != "dicom" and not any(map(MODEL_OUTPUT.search, trails[f]))]
    masks = [file for file in left.masks if file.is_file() and not chosen]
    masks += [file for file in files if any(role_of(name, chosen) == "masks" for name in trails[file])]
    if not masks and not chosen:
        stem_of = stem_among(map(scan_name, files))
        masks = [file for file in files if stem_of(file) != NO_NAME]
        if not (masks and looks_like_mask(masks[0]) and not looks_like_mask(min({*files} - {*masks}))):
            masks = []
    found = pair([ScanSource(scan_name(path), (path,)) for path in {*files} - {*masks}], masks, listing)
    return found._replace(cases=split_by_folders(found.cases, folder.path))
