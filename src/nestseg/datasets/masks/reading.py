"""Reading a case's mask, from one file or many, as codes on one grid."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from nestseg.datasets.layouts.listing import CaseFiles
from nestseg.datasets.masks.codes import codes_of, on_top, read_codes
from nestseg.datasets.masks.companions import read_with_companions
from nestseg.datasets.masks.one_hot import from_channels, is_one_hot
from nestseg.datasets.masks.segments import Canvas, CodedMask, coded, labels_in
from nestseg.datasets.masks.slices import find_slices
from nestseg.datasets.masks.terms import Terms, may_be_wanted
from nestseg.datasets.masks.values import (
    WHITE,
    MaskValues,
    SegmentLabel,
    colour_codes,
    count_pieces,
    count_values,
    measure_segments,
    measure_values,
)
from nestseg.datasets.options import DataOptions
from nestseg.errors import InputError
from nestseg.formats import is_outline_file, read_labels, read_outlines
from nestseg.labels import Segmentation, aligned
from nestseg.labels.components import components
from nestseg.outlines import Outlines
from nestseg.outlines.regions import on_region
from nestseg.scans import Scan
from nestseg.scans.regridding import is_on_another_grid

RESAMPLED = "The masks of {} lie on another grid of the same patient, and were resampled to their images."
LEFT_OUT = "Some shapes are not read as outlines: {}."
MISFIT = "Not all outlines fit their images: {}."
SERIALS = "{} are read as objects of one class. --no-instances makes each a class."
TURNED = (
    "The EXIF rotation tag of {} was applied, and the masks have none, so they may not follow it. "
    "Check the overlays of `nestseg inspect --out`, and remove the tag if they are turned."
)
MEASURED = "values", "counts", "solid", "joined", "border", "is_volume", "one_piece_each"
NOWHERE = np.zeros(0, bool)


def read_coded(
    case: CaseFiles, grid: Scan, options: DataOptions, first: Scan | Segmentation | None = None
) -> CodedMask:
    """The mask's codes on `grid`, and what they are. `first` is its first file, if that is read already."""
    if case.project and isinstance(first, Segmentation):
        codes, mask = coded(first)
        mask.declares_absence, mask.is_assisted = True, case.project.record(case.masks[0].stem).is_assisted
        return CodedMask(codes, mask)
    if case.scans:
        codes, mask = _raster(case.scans[1], grid, options)
        mask.declares_absence = True
    elif case.companions:
        codes, mask = read_with_companions(case.companions, grid, options)
    elif any(map(is_outline_file, case.masks)):
        codes, mask = _outlined(case, grid, options)
    elif case.structures is not None:
        codes, mask = _file_each(case, grid, options)
    elif len(case.masks) > 1:
        codes, mask = _united(case, grid, options)
    else:
        codes, mask = _raster(first or read_labels(case.masks[0]), grid, options)
    if codes.ndim == 3 and grid.spacing:
        stated = Terms.of(options.background).codes if mask.segments is None else ()
        mask.slices = find_slices(codes != next(iter(stated), 0), grid.spacing)
    return CodedMask(codes, mask)


def frame_of(mask: CodedMask, series: Scan, at: int) -> CodedMask:
    """One time point's mask. Whether only a few frames were outlined is still a question of the series."""
    codes, whole = series.in_frame(mask.codes, at), mask.values
    own = measure_segments(codes) if whole.segments is not None else measure_values(codes, lossy=whole.lossy)
    slices = whole.slices._replace(empty=[]) if whole.slices and codes.any() else None
    if codes.ndim == 3 and series.spacing:
        slices = find_slices(codes != 0, series.spacing)
    measured = {key: getattr(own, key) for key in MEASURED}
    return CodedMask(codes, replace(whole, **measured, slices=slices))


def first_file(case: CaseFiles) -> Scan | Segmentation | None:
    """The mask's first file on its own grid, unless it is outlines, which have none."""
    has_grid = case.masks and not (case.project or is_outline_file(case.masks[0]))
    return read_labels(case.masks[0]) if has_grid else None


def _raster(found: Scan | Segmentation, grid: Scan, options: DataOptions) -> CodedMask:
    scan = found.grid if isinstance(found, Segmentation) else found
    if isinstance(found, Segmentation):
        codes, mask = coded(aligned(found, grid), by_value=True)
        is_named = scan.is_partial or any(item.name for item in found.classes)
        mask.declares_absence = bool(found.undrawn) or not is_named
    elif is_one_hot(scan) and not grid.has_time:
        codes, mask = from_channels(scan, grid)
    else:
        mask = _measured(codes := codes_of(scan, grid, options), scan, grid, options)
    fits_either_way = grid.exif_orientation <= 4 or grid.shape[0] == grid.shape[1]
    if fits_either_way and scan.exif_orientation == 1 != grid.exif_orientation:
        mask.remarks[TURNED] = ("{case}",)
    if is_on_another_grid(scan, grid):
        mask.remarks[RESAMPLED] = ("{case}",)
    return CodedMask(codes, mask)


def _measured(codes: np.ndarray, scan: Scan, grid: Scan, options: DataOptions) -> MaskValues:
    zero_may_be_drawn = scan.palette is not None or any(Terms.of(options.background).codes[:1])
    mask = measure_values(
        codes,
        lossy=scan.lossy,
        zero_may_be_drawn=zero_may_be_drawn,
        unlabelled=Terms.of(options.unlabelled).codes,
    )
    if grid.has_time:  # each frame may number its objects afresh
        busiest = max((grid.in_frame(codes, at) for at in range(grid.shape[-1])), key=np.count_nonzero)
        mask.one_piece_each = measure_values(busiest, lossy=scan.lossy).one_piece_each
    mask.is_stack = scan.is_stack or grid.has_time
    if scan.palette is not None:
        colours = colour_codes(np.asarray(scan.palette)).tolist()
        mask.palette = {value: colours[value] for value in mask.values if value < len(colours)}
    return mask


def _inside(mask: Scan, codes: np.ndarray) -> np.ndarray:
    """Where a mask of one thing is drawn."""
    may_be_soft = (mask.lossy or not mask.is_volume) and codes.max() >= WHITE - 5
    return codes > WHITE // 2 if may_be_soft else codes != 0


def _numbers_objects(mask: Scan, codes: np.ndarray) -> list[int]:
    """The numbers in a file of one structure, if it has several that are neither soft edges nor specks."""
    values, counts = count_values(codes)
    values, counts = values[values > 0], counts[values > 0]
    if len(values) < 2 or mask.lossy or (values[-1] == WHITE and counts[-1] > counts.sum() / 10):
        return []
    return values.tolist() if count_pieces(codes) <= 2 * len(values) else []


def _file_each(case: CaseFiles, grid: Scan, options: DataOptions, are_objects: bool = False) -> CodedMask:
    """A file for each structure, object or class of objects. All the names tell the first two apart."""
    canvas = Canvas(grid)
    for path, name in zip(case.masks, case.structures or (), strict=True):
        if not may_be_wanted(name, options):
            canvas.add(SegmentLabel(name), NOWHERE)
            continue
        scan = read_labels(path)
        if isinstance(scan, Segmentation) and len(scan.classes) > 2:
            cause = "holds several structures, and lies among masks of one each"
            raise InputError(path, cause, "Keep either this file or the others")
        codes = codes_of(scan := on_top(scan), grid, options)
        top = int(codes.max())
        numbers = [] if options.instances is False or top == 1 else _numbers_objects(scan, codes)
        if numbers and not are_objects:
            return _file_each(case, grid, options, are_objects=True)
        if are_objects:
            codes = codes if numbers else components(_inside(scan, codes))[0]
            numbers = numbers or [*range(1, int(codes.max()) + 1)] or [1]  # an empty file still names a class
            canvas.add_each([codes], dict.fromkeys(numbers, SegmentLabel(name)))
        else:
            canvas.add(SegmentLabel(name, top), _inside(scan, codes))
    codes, mask = canvas.finished()
    mask.are_objects, mask.has_file_each = are_objects, True
    if case.may_be_versions and mask.segments and not are_objects:
        for code, count in zip(mask.values, mask.counts, strict=True):
            shared = mask.overlaps.get(code, ())
            if shared and count > 0.6 * max(mask.segments[each].size for each in shared):
                raise _two_versions(case, *(case.masks[each - 1] for each in shared[:2]))
    return CodedMask(codes, mask)


def _united(case: CaseFiles, grid: Scan, options: DataOptions) -> CodedMask:
    """Further lesions of one image, each in a file of its own."""
    united, first = read_codes(case.masks[0], grid, options)
    covered = _inside(first, united)
    for path in case.masks[1:]:
        codes, scan = read_codes(path, grid, options)
        inside = _inside(scan, codes)
        if 2 * np.count_nonzero(inside & covered) > min(np.count_nonzero(inside), np.count_nonzero(covered)):
            raise _two_versions(case, case.masks[0], path)
        is_respelled = {int(united.max()), int(codes.max())} == {1, WHITE}
        united = np.where(inside, united.max() if is_respelled else codes, united)
        covered |= inside
    return CodedMask(united, _measured(united, first, grid, options))


def _two_versions(case: CaseFiles, one: Path, other: Path) -> InputError:
    cause = f"has more than one mask: {one.name} and {other.name} outline much the same"
    choose = f", or choose with --labels {case.structures[0]}" if case.structures else ""
    return InputError(case.subject, cause, f"Keep only one of them{choose}")


def _outlined(case: CaseFiles, grid: Scan, options: DataOptions) -> CodedMask:
    canvas, files, unlabelled = Canvas(grid), list(_outlines_of(case)), None
    misfits: list[str] = []
    if options.instances is False:
        files = [outlines.with_numbered_names() for outlines in files]
    files = [on_region(outlines, grid) if grid.in_slide else outlines for outlines in files]
    for outlines in files:
        found = outlines.segmentation(grid, misfits.append)
        labels = labels_in(found, _labels_of(outlines))
        canvas.add_each(found.layers, labels, lambda label: may_be_wanted(label.name, options))
        if found.unlabelled is not None:
            unlabelled = found.unlabelled if unlabelled is None else unlabelled | found.unlabelled
    codes, mask = canvas.finished(unlabelled)
    mask.background = files[0].legend.classes[0]
    mask.are_objects = any(outlines.are_objects for outlines in files)
    mask.declares_absence = all(each.declares_absence or each.are_objects for each in files)
    mask.remarks[MISFIT] = tuple(f"{{case}} ({text})" for text in misfits)
    mask.remarks[SERIALS] = tuple(name for outlines in files for name in outlines.numbered_names)[:2]
    mask.remarks[LEFT_OUT] = tuple(
        f"{shape} in {{case}}" for outlines in files for shape in outlines.left_out
    )
    return CodedMask(codes, mask)


def _labels_of(outlines: Outlines) -> list[SegmentLabel]:
    """For each class. A value that is only its place in this file would not agree with other files."""
    said = zip(outlines.legend.indices, outlines.outlines, strict=True)
    known = {index for index, (label, _) in said if label.name or label.value is not None}
    return [
        label if outlines.legend.is_noted or (at in known and not label.name) else label._replace(value=None)
        for at, label in enumerate(map(SegmentLabel.of, outlines.legend.classes))
    ]


def _outlines_of(case: CaseFiles) -> Iterator[Outlines]:
    for path in case.masks:
        found = read_outlines(path)
        if case.coco_image is None and len(found) > 1:
            names = {image.name for image in case.images}
            found = tuple(each for each in found if Path(each.image or "").name in names)
            if len(found) != 1:
                cause = f"has {len(found)} entries for {case.name}"
                raise InputError(path, cause, "Give the picture the name that it has in this file")
        yield found[case.coco_image or 0]
