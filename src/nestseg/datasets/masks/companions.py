"""The files that hold what one mask cannot: objects' classes, overlapping classes, what is unlabelled."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nestseg.datasets.masks.codes import read_codes
from nestseg.datasets.masks.segments import Canvas, CodedMask, labelled
from nestseg.datasets.masks.terms import Terms
from nestseg.datasets.masks.values import SegmentLabel, code_of, look_up, sizes_in
from nestseg.datasets.options import DataOptions
from nestseg.errors import InputError
from nestseg.formats import scan_name
from nestseg.labels import MaskClass
from nestseg.labels.components import components
from nestseg.scans import Scan

FOLDERS = INSTANCES, CLASSES, UNLABELLED = "instances", "classes", "unlabelled"
"""They lie in the masks' folder, or beside it."""
CLASSLESS = "Objects that have no class are unlabelled: {}."


class CompanionPaths(NamedTuple):
    instances: Path
    unlabelled: Path
    undrawn: Path
    """A JSON list of class indices."""
    classes: dict[int, Path]
    """By class index. Objects of a class that overlap each other go on in `CLASS.2`, `CLASS.3`..."""


def companion_paths(mask: Path, classes: Sequence[MaskClass]) -> CompanionPaths:
    """Where to write them, so that they are read with `mask`."""
    folder, name = mask.parent, scan_name(mask)
    ending = mask.name.removeprefix(name)
    return CompanionPaths(
        folder / INSTANCES / mask.name,
        folder / UNLABELLED / mask.name,
        folder / ".nestseg" / "undrawn" / f"{name}.json",
        {at: folder / CLASSES / name / f"{stem}{ending}" for at, stem in enumerate(_file_names(classes), 1)},
    )


class Companions(NamedTuple):
    """The parts of one case's mask. The mask's own file is `numbers` or `values`."""

    numbers: Path | None
    """Of the objects that lie on top."""
    values: Path | None
    """Of the classes that lie on top."""
    whole: tuple[Path, ...] = ()
    """A file for each class that overlaps another."""
    unlabelled: Path | None = None
    undrawn: tuple[int, ...] = ()
    legend: tuple[MaskClass, ...] = ()


def read_with_companions(files: Companions, grid: Scan, options: DataOptions) -> CodedMask:
    codes, labels = _on_top(files, grid, options)
    classless = [code for code, label in labels.items() if label.value is None]
    unlabelled = read_codes(files.unlabelled, grid, options)[0] != 0 if files.unlabelled else None
    if classless:
        unlabelled = np.isin(codes, classless) | (False if unlabelled is None else unlabelled)
        codes = codes * ~unlabelled
        labels = {code: labels[code] for code in labels if labels[code].value is not None}
    if files.whole:
        canvas = Canvas(grid)
        for layer, own in _layers(files, codes, labels, grid, options):
            canvas.add_each([layer], own)
        codes, mask = canvas.finished(unlabelled)
    else:
        codes, mask = labelled(codes, labels, unlabelled)
    undrawn = [SegmentLabel.of(files.legend[index])._replace(is_undrawn=True) for index in files.undrawn]
    mask.segments = (mask.segments or {}) | {-place: label for place, label in enumerate(undrawn, 1)}
    mask.are_objects, mask.declares_absence = files.numbers is not None, True
    mask.remarks[CLASSLESS] = (f"{len(classless)} in {{case}}",) if classless else ()
    return CodedMask(codes, mask)


def _file_names(classes: Sequence[MaskClass]) -> list[str]:
    """For each class but the background, its name as every system allows it for a file, or its value."""
    names = [re.sub(r"[^\w +()-]", "_", item.name or "")[:80].strip() for item in classes[1:]]
    keys = [item.key.removeprefix("#") for item in classes[1:]]
    taken = [*keys, *map(str.casefold, names)]
    return [
        name if name and taken.count(name.casefold()) == 1 else key
        for name, key in zip(names, keys, strict=True)
    ]


def _on_top(
    files: Companions, grid: Scan, options: DataOptions
) -> tuple[np.ndarray, dict[int, SegmentLabel]]:
    """Object numbers or else the ranks of class values, and what each stands for."""
    known = dict(enumerate(files.legend)) | {code_of(item): item for item in files.legend}
    numbers = abs(read_codes(files.numbers, grid, options)[0]) if files.numbers else None
    values, palette = np.array(numbers, bool).view(np.uint8), None
    if files.values:
        values, scan = read_codes(files.values, grid, options)
        palette = scan.palette
        if scan.lossy and files.numbers:
            raise InputError(files.values, "is a JPEG, which blurs the objects' classes", "Save it as PNG")
    backgrounds = [*Terms.of(options.background).codes, *map(code_of, files.legend[:1]), 0]
    held = list(sizes_in(values))
    background = next((code for code in backgrounds if code in held and files.values), 0)
    drawn = [value for value in held if value != background]
    labels = {
        rank: SegmentLabel.of(known[value] if files.values else files.legend[1])
        if value in known
        else SegmentLabel(None, value, palette[value] if palette else None)
        for rank, value in enumerate(drawn, 1)
    }
    table = np.cumsum(np.not_equal(held, background)) * np.not_equal(held, background)
    ranks = look_up(values, held, table.astype(np.min_scalar_type(len(held))))
    if numbers is None:
        return ranks, labels
    numbers = numbers if files.legend else _completed(numbers, ranks)
    pairs, counts = np.unique(
        numbers[ranks > 0].astype(np.int64) * (len(held) + 1) + ranks[ranks > 0], return_counts=True
    )
    objects, of_class = np.divmod(pairs[np.argsort(counts, kind="stable")], len(held) + 1)
    rank_of = dict(zip(objects.tolist(), of_class.tolist(), strict=True))  # the class of most pixels is last
    if files.legend and (len(rank_of) < len(pairs) or not np.array_equal(numbers > 0, ranks > 0)):
        raise _edited(files, files.numbers)
    return numbers, {
        number: labels.get(rank_of.get(number, 0), SegmentLabel(None))._replace(number=number)
        for number in sizes_in(numbers)
        if number
    }


def _completed(numbers: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """What has a class and no number becomes objects too, unless it is a mere sliver along their edges."""
    from scipy.ndimage import binary_erosion

    if len(sizes_in(numbers).keys() - {0}) == 1:  # a mask of 0 and 255 numbers nothing
        return components(ranks)[0]
    if not (rest := (ranks > 0) & (numbers == 0)).any():
        return numbers
    pieces = components(ranks * rest)[0]
    return np.where(np.isin(pieces, pieces[binary_erosion(rest)]), pieces + np.int64(numbers.max()), numbers)


def _layers(
    files: Companions, top: np.ndarray, labels: dict[int, SegmentLabel], grid: Scan, options: DataOptions
) -> Iterator[tuple[np.ndarray, dict[int, SegmentLabel]]]:
    """Each whole class, and last what only the `top` holds."""
    sizes = sizes_in(top)
    known = dict(zip(_file_names(files.legend), map(SegmentLabel.of, files.legend[1:]), strict=True))
    rest, whole = dict(labels), set()
    paths = files.whole
    if not files.legend:  # the smaller lies on top, and so shows its value first
        paths = tuple(sorted(paths, key=lambda path: np.count_nonzero(read_codes(path, grid, options)[0])))
    for path in paths:
        layer, name = abs(read_codes(path, grid, options)[0]), re.sub(r"\.\d+$", "", scan_name(path))
        shown = sizes_in(top[layer > 0])
        within = [code for code in shown if code in rest and shown[code] == sizes[code]]
        value = rest[max(within, key=sizes.__getitem__)].value if within else None
        label = known.setdefault(
            name, SegmentLabel(None, int(name)) if name.isdecimal() else SegmentLabel(name, value)
        )
        if files.legend and 0 in shown:
            raise _edited(files, path)
        whole.add(label.value)
        for code in within:
            if rest[code].value == label.value or (files.numbers and not files.values):
                del rest[code]
        layer = layer if files.numbers else (layer > 0).view(np.uint8)
        yield layer, {n: label._replace(number=n) for n in sizes_in(layer) if n}
    if files.legend and any(label.value in whole for label in rest.values()):
        raise _edited(files, files.whole[0].parent)
    yield top, rest


def _edited(files: Companions, companion: Path | None) -> InputError:
    return InputError(
        files.values or files.numbers or "The mask",
        f"disagrees with {companion}, so one of them has been edited",
        "Make the same edit in both, or delete the latter to use the mask by itself",
    )
