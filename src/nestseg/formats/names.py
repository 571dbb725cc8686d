"""Which files are scans or outlines, in which format, and what they are called."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from nestseg.errors import InputError
from nestseg.formats import arrays
from nestseg.formats.format import OutlineFormat
from nestseg.formats.itk.slicer import ENDING as SLICER_ENDING  # noqa: F401
from nestseg.formats.registry import OUTLINE_FORMATS, SCAN_ENDINGS, SCAN_FORMATS, UNREAD
from nestseg.scans.damage import refusing_damage

OUTLINE_ENDINGS = (*(ending for each in OUTLINE_FORMATS for ending in each.endings), ".json", ".zip")
SIGNATURE_WITHIN = {".json": 2**20, ".zip": 2**14, ".dcm": 2**11}
ROI_SET_AFFIX = re.compile(r"^roi_?set([-_ .]+|$)|[-_ .]+(roi_?set|rois)$|^rois$", re.IGNORECASE)
ZARR_MARKS = (".zattrs", ".zgroup", ".zarray", "zarr.json")
WHOLE_SLIDE_CLASS = b"1.2.840.10008.5.1.4.1.1.77.1.6"
SYSTEM_STARTS = (".", "__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")
# Old DICOM files have no preamble, and begin with one of the first elements of group 2 or 8.
DICOM_START = re.compile(
    rb".{128}DICM|[\x02\x08]\x00[\x00\x01\x05\x08\x16]\x00(UL|OB|CS|UI|.\0\0\0)", re.DOTALL
)


def ending(path: Path) -> str:
    """The format's ending in lower case, or nothing."""
    name = path.name.lower()
    return next((ending for ending in SCAN_ENDINGS if name.endswith(ending)), "")


def format_of(path: Path) -> str | None:
    """A key of `SCAN_FORMATS`. DICOM is also known by its content, and Zarr from any other folder."""
    if path.is_dir():
        return "zarr" if is_zarr(path) else "dicom"
    if known := ending(path):
        return SCAN_ENDINGS[known].name
    try:
        with path.open("rb") as stream:
            return "dicom" if DICOM_START.match(stream.read(132)) else None
    except OSError:
        return None


def is_scan_file(path: Path) -> bool:
    """Whether the file is meant as an image or a mask. It may still prove unreadable."""
    if path.name.startswith(".") or path.name.upper() == "DICOMDIR":
        return False
    if ending(path) in SCAN_FORMATS["arrays"].endings and path.is_file():
        # Programs leave arrays of their own beside images, such as nnU-Net's probabilities.
        namesakes = (path.with_suffix(other) for other, each in SCAN_ENDINGS.items() if each.name != "arrays")
        return not any(map(Path.exists, namesakes)) and arrays.may_be_image(path)
    is_broken_link = path.is_symlink() and not path.exists()
    return format_of(path) is not None if path.is_file() or is_broken_link else is_zarr(path)


def is_zarr(path: Path) -> bool:
    """Such a folder stands for one file."""
    is_marked = any(os.path.exists(path / mark) for mark in ZARR_MARKS)  # noqa: PTH110 (this raises nothing)
    return is_marked or (path.suffix.lower() == ".zarr" and path.is_dir())


def is_dicom_slide(file: Path) -> bool:
    with suppress(OSError), file.open("rb") as stream:
        return WHOLE_SLIDE_CLASS in stream.read(SIGNATURE_WITHIN[".dcm"] // 4)
    return False


def is_unread(path: Path) -> bool:
    """Whether it is an image in a format that nestseg knows of and does not read."""
    return unread_refusal(path) is not None


def unread_refusal(path: Path) -> InputError | None:
    if not (known := UNREAD.get(kind := path.suffix.lower())):
        return None
    return InputError(path, f"is {known[0]} ({kind}), which nestseg does not read", known[1])


def image_count(path: Path) -> int:
    """How many positions or series a microscope's file holds. A damaged one is reported when it is read."""
    with suppress(InputError), refusing_damage(path):
        return SCAN_FORMATS[format_of(path) or "picture"].codec().image_count(path) if ending(path) else 1
    return 1


def main_file(path: Path) -> Path:
    """The file that stands for the data set that this one is a part of."""
    with suppress(InputError), refusing_damage(path):
        return SCAN_ENDINGS[ending(path)].codec().main_file(path) if ending(path) and path.is_file() else path
    return path


def outline_format(path: Path) -> OutlineFormat | None:
    """By its ending, or else by the signature that comes first."""
    if not os.path.isfile(path):  # noqa: PTH113 (this raises nothing)
        return None
    if known := [each for each in OUTLINE_FORMATS if path.name.lower().endswith(each.endings)]:
        return known[0]
    shared = path.suffix.lower()
    if shared not in SIGNATURE_WITHIN and format_of(path) == "dicom":
        shared = ".dcm"
    if shared not in SIGNATURE_WITHIN or not os.access(path, os.R_OK):
        return None
    with path.open("rb") as stream:
        start = stream.read(SIGNATURE_WITHIN[shared])
    start = start.replace(b"\0", b"") if shared == ".json" else start  # or UTF-16 would not match
    matches = (
        (each.signature.search(start), each) for each in OUTLINE_FORMATS if each.shared_ending == shared
    )
    return min(((m.start(), each) for m, each in matches if m), key=lambda pair: pair[0], default=(0, None))[
        1
    ]


def is_outline_file(path: Path) -> bool:
    """Whether the file is meant as outlines. It may still prove unreadable."""
    return not path.name.startswith(".") and outline_format(path) is not None


def outline_name(path: Path) -> str:
    """The name of the image that the file is named for, or nothing."""
    own = next((each for each in OUTLINE_ENDINGS if path.name.lower().endswith(each)), None)
    if own is None:
        return scan_name(path)
    stem = ROI_SET_AFFIX.sub("", path.stem) if own == ".zip" else path.name[: -len(own)]
    return scan_name(path.with_name(stem)) if stem else ""  # QuPath's scripts write slide.tif.geojson


def entries(folder: Path) -> list[Path]:
    """A folder's content in order, without what operating systems hide in it."""
    try:
        visible = (entry for entry in folder.iterdir() if not entry.name.startswith(SYSTEM_STARTS))
        return sorted(visible, key=str)
    except OSError as error:
        raise InputError(folder, f"cannot be listed ({error.strerror})", "Check its permissions") from error


def dicom_files(folder: Path) -> list[Path]:
    return [entry for entry in entries(folder) if is_scan_file(entry) and format_of(entry) == "dicom"]


def is_in_nnunet_folder(path: Path) -> bool:
    """Whether the file lies where nnU-Net and the Decathlon keep their images."""
    return scan_name(path.parent).lower() in ("imagestr", "imagests", "imagesval")


def scan_name(path: Path) -> str:
    """A file's name without its format's ending, or a folder's name."""
    if path.is_dir() and path.suffix.lower() != ".zarr":
        return Path(os.path.abspath(path)).name  # noqa: PTH100 (a link keeps its own name)
    return path.name[: len(path.name) - len(ending(path))]


def sequence_names(paths: Sequence[Path]) -> tuple[str, ...]:
    """What tells the files of a scan's channels apart, such as `t1` and `t2`."""
    parts = [re.split(r"[-_. ]+", scan_name(path).casefold()) for path in paths]
    shared = set.intersection(*map(set, parts or [[]]))
    return tuple("_".join(word for word in words if word not in shared) for words in parts)
