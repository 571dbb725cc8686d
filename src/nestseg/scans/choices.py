"""What `--channels` and `--pixel-size` do to a scan."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nestseg.errors import InputError
from nestseg.scans.scan import Scan
from nestseg.scans.units import millimetres

COLOUR_NAMES = ("red", "green", "blue")
LENGTH = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)(\D*)")
SMALLEST, LARGEST = 1e-9, 1e3  # millimetres
AGREEMENT = 0.01


def choose_channels(scan: Scan, channels: str) -> Scan:
    """Keep the channels that are given by number from 1 or by name, in the order given."""
    names = _channel_names(scan)
    terms = [channels] if channels in names else channels.split(",")  # a name may hold a comma
    indices = [_channel_index(scan, term.strip(), names) for term in terms]
    array = scan.array.reshape(*scan.shape, -1)[..., indices]
    kept = tuple(scan.channel_names[index] for index in indices) if scan.channel_names else ()
    return replace(scan, array=array[..., 0] if len(indices) == 1 else array, channel_names=kept)


def channel_list(scan: Scan) -> str:
    """What there is to choose from, as in `1 (DAPI), 2 (GFP)`."""
    names = _channel_names(scan) or [""] * scan.channels
    return ", ".join(f"{number} ({name})" if name else str(number) for number, name in enumerate(names, 1))


def _channel_names(scan: Scan) -> tuple[str, ...]:
    return scan.channel_names or (COLOUR_NAMES if scan.channels == 3 and not scan.is_volume else ())


def _channel_index(scan: Scan, term: str, names: tuple[str, ...]) -> int:
    if term.isdecimal() and len(term) < 9 and 1 <= int(term) <= scan.channels:
        return int(term) - 1
    found = [index for index, name in enumerate(names) if term and name.strip().casefold() == term.casefold()]
    if len(found) == 1:
        return found[0]
    cause = f"has {len(found)} channels called '{term}'" if found else f"has no channel '{term}'"
    raise InputError(scan.source or "the scan", cause, f"Give --channels one or more of {channel_list(scan)}")


class PixelSize(NamedTuple):
    lengths: tuple[float, ...]
    """Millimetres across, down and between slices; only the first may be given."""
    scope: str
    """`all` overrules what files state, `missing` yields to it, and nothing asks."""


def parse_pixel_size(text: str) -> PixelSize:
    """`0.325um`, `0.25x0.25x2um` or `250nm x 250nm x 2um`, perhaps followed by `:all` or `:missing`."""
    sizes, _, scope = "".join(text.lower().split()).partition(":")
    parts = [LENGTH.fullmatch(part) for part in re.split("[x×]", sizes)]
    last_unit = parts[-1][2] if parts[-1] else ""
    lengths = [float(part[1]) * (millimetres(part[2] or last_unit) or 0) if part else 0 for part in parts]
    if (
        len(lengths) > 3
        or scope not in ("", "all", "missing")
        or not all(SMALLEST <= n <= LARGEST for n in lengths)
    ):
        raise InputError(
            f"--pixel-size {text}",
            "is not a size with its unit (nm, um, mm or cm)",
            "Write it as 0.325um, or for each axis as 0.25x0.25x2um",
        )
    return PixelSize(tuple(lengths), scope)


def calibrate(scan: Scan, text: str) -> Scan:
    """Fill in the sizes that the file leaves out, and ask where it states others."""
    lengths, scope = parse_pixel_size(text)
    if scan.in_slide:  # the size is that of the slide's own pixels
        lengths = tuple(length * scan.in_slide[2] for length in lengths)
    if scan.time_axis == 2 and len(lengths) == 3:
        if not scope:
            raise InputError(
                scan.source or "the scan",
                "says that its pictures are frames in time, but --pixel-size gives a step between slices",
                f"Give --pixel-size {text}:missing to go by the file, or {text}:all to take them for slices",
            )
        lengths = lengths if scope == "all" else lengths[:2]
        scan = replace(scan, time_axis=None, frame_interval=None, plane=None) if scope == "all" else scan
    stated = _stated_sizes(scan)
    given = (lengths * 2 if len(lengths) == 1 else lengths)[: len(scan.shape)]
    if scope != "all":
        both = min(len(stated), len(given))
        if not scope and not np.allclose(stated[:both], given[:both], AGREEMENT, 0):
            raise InputError(
                scan.source or "the scan",
                f"states pixels of {_in_words(stated)}, but --pixel-size gives {_in_words(given)}",
                f"Give --pixel-size {text}:missing to go by the file, or {text}:all to overrule it",
            )
        given = (*stated, *given[len(stated) :])
    sizes = (*given, *stated[len(given) :])
    if sizes == stated:
        return scan
    if scan.affine is None:
        return replace(scan, pixel_spacing=(sizes[1], sizes[0]), as_stated=scan if scan.plane else None)
    if len(sizes) == 2 and not scan.is_stack:
        raise InputError(
            scan.source or "the scan",
            "is a volume, and --pixel-size gives no step between its slices",
            "Give all three sizes, as in 0.25x0.25x2um",
        )
    affine = scan.affine.copy()
    affine[:3, :3] *= np.divide((*sizes, min(sizes))[:3], np.linalg.norm(affine[:3, :3], axis=0))
    return replace(
        scan,
        affine=affine,
        other_affines=(scan.affine, *scan.other_affines),
        pixel_spacing=(sizes[1], sizes[0]) if scan.is_stack else None,
        has_nominal_spacing=len(sizes) == 2,
        as_stated=None if scan.is_stack else scan,
    )


def _stated_sizes(scan: Scan) -> tuple[float, ...]:
    """Across, down and between slices, as far as they are known."""
    if scan.is_volume and not scan.has_nominal_spacing:
        return scan.spacing or ()
    return (scan.pixel_spacing or ())[::-1]


def _in_words(sizes: tuple[float, ...]) -> str:
    scale, unit = (1e3, "um") if min(sizes) < 0.1 else (1, "mm")
    return "x".join(f"{size * scale:.4g}" for size in sizes) + unit
