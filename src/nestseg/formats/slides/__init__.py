"""Formats that are read by region. Only the pyramid is read: label and macro pictures can show a name."""

from pathlib import Path

from nestseg.errors import InputError
from nestseg.scans.scan import Scan
from nestseg.scans.slide import Slide, whole
from nestseg.scans.values import MAX_PIXELS, check_size, describe

SIDE_PICTURES = ("label", "macro", "overview", "thumbnail")


def is_side_picture(name: object) -> bool:
    """Converters keep a slide's label as one more image, after the slide itself."""
    return str(name).lower().removesuffix(" image") in SIDE_PICTURES


def read_whole(slide: Slide) -> Scan:
    refuse_large(slide)
    check_size(slide.source, slide.shape[::-1], slide.channels, are_stated=True)
    return slide.scan_of(slide.pixels(whole(slide.shape)))


def refuse_large(slide: Slide) -> None:
    if slide.shape[-2] * slide.shape[-1] > MAX_PIXELS:
        raise InputError(
            slide.source,
            f"is a slide of {describe(slide.shape[::-1])} pixels, past the limit of {MAX_PIXELS:,} that can "
            "be read at once",
            "`nestseg predict`, `view` and `label` take it, and `train`, `evaluate` and `measure` with "
            "outlines as GeoJSON. For anything else, export regions of it as TIFF",
        )


def missing_extra(path: Path, error: ModuleNotFoundError) -> InputError:
    cause = f"needs the package {error.name} to be read"
    return InputError(path, cause, "Install nestseg[slides]")
