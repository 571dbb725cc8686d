"""Reading a case's mask, from one file or many, as codes on one grid."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from nestseg.datasets.layouts.listing import CaseFiles
from nestseg.datasets.masks.overlaps import Canvas
from nestseg.datasets.masks.slices import find_slices
from nestseg.datasets.masks.terms import Terms, may_be_wanted
from nestseg.datasets.masks.values import (
    WHITE,
    WHITE_16_BIT,
    MaskValues,
    SegmentLabel,
    colour_codes,
    measure_segments,
    measure_values,
)
from nestseg.datasets.options import DataOptions
from nestseg.errors import InputError
from nestseg.formats import is_outline_file, read_mask, read_outlines
from nestseg.labels import UNLABELLED, segments_of
from nestseg.labels.segments import cropped
from nestseg.outlines import IGNORED, Outlines
from nestseg.project_folder import ProjectFolder
from nestseg.scans import Scan, align

ROUNDING = 0.1
"""nibabel stores floats in 8 bits by scaling them, which turns the label 1 into 1.004."""
UNNAMED_CLASS = re.compile(r"Class (?:(\d{1,9})|(#[\da-f]{6}))")
"""What a class without a name is called in formats that must name it."""

Mask = tuple[np.ndarray, MaskValues]


def read_codes(case: CaseFiles, grid: Scan, options: DataOptions, first: Scan | None = None) -> Mask:
    """The mask's codes on `grid`, and what they are. `first` is its first file, if that is read already."""
    if case.project:
        return _painted(case.project, case.name)
    if case.scans:
        codes, mask = _raster(case.scans[1], grid, options)
    elif any(map(is_outline_file, case.masks)):
        codes, mask = _outlined(case, grid, options)
    elif case.structures is not None:
        codes, mask = _file_each(case, grid, options)
    elif len(case.masks) > 1:
        codes, mask = _united(case, grid, options)
    else:
        codes, mask = _raster(first or read_mask(case.masks[0]), grid, options)
    if grid.is_volume and grid.spacing:
        stated = Terms.of(options.background).codes if mask.segments is None else ()
        mask.slices = find_slices(codes != next(iter(stated), 0), grid.spacing)
    return codes, mask


def own_grid(case: CaseFiles) -> Scan | None:
    """The mask's first file, unless it is outlines, which have no grid."""
    return None if not case.masks or is_outline_file(case.masks[0]) else read_mask(case.masks[0])


def _raster(scan: Scan, grid: Scan, options: DataOptions) -> Mask:
    # A name for 0 shows that the background is another value, which only bare values allow for.
    names = {value: name for value, name in scan.label_names.items() if value or name.lower() != "background"}
    if scan.layers:
        canvas = Canvas(grid)
        for segment in segments_of(scan, grid):
            canvas.add(segment, _label(segment.name, segment.value, segment.colour))
        codes, mask = canvas.finished()
    elif names and 0 not in names:
        mask = measure_segments(codes := _codes(scan, grid, options), {})
        sizes = dict.fromkeys(names, 0) | dict(zip(mask.values, mask.counts, strict=True))
        mask.segments = {
            code: _label(names.get(code), code, scan.label_colours.get(code))._replace(size=size)
            for code, size in sizes.items()
            if code
        }
    else:
        mask = _measured(codes := _codes(scan, grid, options), scan, options)
    mask.are_objects = len(set(names.values())) < len(names)
    mask.declares_absence = not names
    fits_either_way = grid.exif_orientation <= 4 or grid.shape[0] == grid.shape[1]
    mask.may_be_unturned = fits_either_way and scan.exif_orientation == 1 != grid.exif_orientation
    return codes, mask


def _measured(codes: np.ndarray, scan: Scan, options: DataOptions) -> MaskValues:
    zero_may_be_drawn = scan.palette is not None or any(Terms.of(options.background).codes[:1])
    mask = measure_values(
        codes,
        lossy=scan.lossy,
        zero_may_be_drawn=zero_may_be_drawn,
        unlabelled=Terms.of(options.unlabelled).codes,
    )
    mask.is_stack = scan.is_stack
    if scan.palette is not None:
        colours = colour_codes(np.asarray(scan.palette)).tolist()
        mask.palette = {value: colours[value] for value in mask.values if value < len(colours)}
    return mask


def _label(name: str | None, value: int | None, colour: tuple[int, int, int] | None) -> SegmentLabel:
    if match := UNNAMED_CLASS.fullmatch(name or ""):
        return SegmentLabel(match[2], int(match[1]) if match[1] else value)
    return SegmentLabel(name, value, colour)


def _codes(mask: Scan, grid: Scan, options: DataOptions) -> np.ndarray:
    array, path = mask.array if mask is grid else align(mask, grid), mask.source or "The mask"
    if array.dtype.kind == "f":
        whole = np.rint(array)
        if not np.isfinite(whole).all() or np.abs(array - whole).max() > ROUNDING:
            raise InputError(
                path,
                "holds values that are not whole numbers",
                "Save labels, not probabilities, and resample them by nearest neighbour",
            )
        array = whole
    if array.dtype.kind in "if" and array.min() < 0:
        stated = Terms.of(f"{options.background},{options.unlabelled}").codes
        for value in map(int, np.unique(array[array < 0])):
            if value & WHITE_16_BIT not in stated:
                remedy = f"Pass --unlabelled={value} or --background={value}, whichever it stands for"
                raise InputError(path, f"holds the negative label {value}", remedy)
        array = np.where(array < 0, array.astype(np.int64) & WHITE_16_BIT, array)
    if array.dtype != np.uint8:
        array = array.astype(np.min_scalar_type(int(array.max())))
    if array.ndim == len(grid.shape):
        return array
    if array.shape[-1] != 3 or (array.dtype != np.uint8 and (array != array[..., :1]).any()):
        raise InputError(path, f"has {array.shape[-1]} channels", "Save the mask with one label per pixel")
    return colour_codes(array)


def _inside(mask: Scan, codes: np.ndarray) -> np.ndarray:
    """Where a mask of one thing is drawn."""
    may_be_soft = (mask.lossy or not mask.is_volume) and codes.max() >= WHITE - 5
    return codes > WHITE // 2 if may_be_soft else codes != 0


def _file_each(case: CaseFiles, grid: Scan, options: DataOptions) -> Mask:
    """A file for each structure or object. Which of the two is decided from all the cases' names."""
    canvas = Canvas(grid)
    for path, name in zip(case.masks, case.structures or (), strict=True):
        if not may_be_wanted(name, options):
            canvas.add(None, SegmentLabel(name))
            continue
        if len((scan := read_mask(path)).label_names) > 1:
            cause = "holds several structures, and lies among masks of one each"
            raise InputError(path, cause, "Keep either this file or the others")
        codes = _codes(scan, grid, options)
        canvas.add(cropped(_inside(scan, codes), 1), SegmentLabel(name, int(codes.max())))
    codes, mask = canvas.finished()
    if case.may_be_versions and mask.segments:
        for code, count in zip(mask.values, mask.counts, strict=True):
            shared = mask.overlaps.get(code, ())
            if shared and count > 0.6 * max(mask.segments[each].size for each in shared):
                raise _two_versions(case, *(case.masks[each - 1] for each in shared[:2]))
    return codes, mask


def _united(case: CaseFiles, grid: Scan, options: DataOptions) -> Mask:
    """Further lesions of one image, each in a file of its own."""
    united = _codes(first := read_mask(case.masks[0]), grid, options)
    covered = _inside(first, united)
    for path in case.masks[1:]:
        codes = _codes(scan := read_mask(path), grid, options)
        inside = _inside(scan, codes)
        if 2 * np.count_nonzero(inside & covered) > min(np.count_nonzero(inside), np.count_nonzero(covered)):
            raise _two_versions(case, case.masks[0], path)
        is_respelled = {int(united.max()), int(codes.max())} == {1, WHITE}
        united = np.where(inside, united.max() if is_respelled else codes, united)
        covered |= inside
    return united, _measured(united, first, options)


def _two_versions(case: CaseFiles, one: Path, other: Path) -> InputError:
    cause = f"has more than one mask: {one.name} and {other.name} outline much the same"
    choose = f", or choose with --labels {case.structures[0]}" if case.structures else ""
    return InputError(case.subject, cause, f"Keep only one of them{choose}")


def _outlined(case: CaseFiles, grid: Scan, options: DataOptions) -> Mask:
    canvas, files = Canvas(grid), list(_outlines_of(case))
    if options.instances is False:
        files = [outlines.with_numbered_names() for outlines in files]
    for outlines in files:
        for segment in outlines.draw(grid):
            wanted = segment if may_be_wanted(segment.name, options) else None
            canvas.add(wanted, SegmentLabel(segment.name, segment.value, segment.colour))
    codes, mask = canvas.finished()
    mask.are_objects = any(outlines.are_objects for outlines in files)
    mask.declares_absence = all(each.declares_absence or each.are_objects for each in files)
    mask.numbered_names = tuple(name for outlines in files for name in outlines.numbered_names)
    mask.left_out = tuple(shape for outlines in files for shape in outlines.left_out)
    return codes, mask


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


def _painted(project: ProjectFolder, name: str) -> Mask:
    record, layers = project.read(name)
    codes, classes = layers.labels(), project.settings().classes
    label_of = {index: SegmentLabel(item.name, index) for index, item in enumerate(classes) if index}
    label_of[UNLABELLED] = SegmentLabel(IGNORED, UNLABELLED)
    if (objects := layers.objects(codes)) is not None:
        from skimage.measure import label

        inside = codes % UNLABELLED > 0
        # Objects that have not been told apart are the connected regions of their class.
        pieces = label(np.where(inside, objects.astype(np.int64) * UNLABELLED + codes, 0), connectivity=1)
        numbers, first = np.unique(pieces[inside], return_index=True)
        for number, index in zip(numbers.tolist(), codes[inside][first].tolist(), strict=True):
            label_of[UNLABELLED + number] = label_of[index]
        codes = np.where(inside, pieces + UNLABELLED, codes).astype(np.min_scalar_type(max(label_of)))
    mask = measure_segments(codes, {})
    sizes = dict(zip(mask.values, mask.counts, strict=True))
    mask.segments = {code: each._replace(size=sizes.get(code, 0)) for code, each in label_of.items()}
    mask.are_objects, mask.declares_absence, mask.is_assisted = objects is not None, True, record.is_assisted
    return codes, mask
