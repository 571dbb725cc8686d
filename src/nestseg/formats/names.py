"""Which files are scans, in which format, and what they are called."""

import os
import re
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType

from nestseg.errors import InputError

ENDINGS = {
    "picture": (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".pbm", ".pgm", ".ppm", ".pnm"),
    "tiff": (".ome.tif", ".ome.tiff", ".tif", ".tiff", ".lsm"),
    "microscopes": (".nd2", ".czi", ".lif"),
    "arrays": (".npy", ".npz"),
    "nifti": (".nii", ".nii.gz", ".hdr"),
    "itk": (".nrrd", ".nhdr", ".mha", ".mhd"),
    "dicom": (".dcm", ".dicom", ".ima"),
}
FORMATS = {ending: name for name, endings in ENDINGS.items() for ending in endings}
SLICER_ENDING = ".seg.nrrd"
UNREAD_ENDINGS = (".webp", ".heic", ".avif", ".jp2", ".svs", ".ndpi", ".mgz", ".mnc")
"""Images that a user may expect to be read, unlike other files that lie among scans."""
SYSTEM_STARTS = (".", "__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")
# Old DICOM files have no preamble, and begin with one of the first elements of group 2 or 8.
DICOM_START = re.compile(
    rb".{128}DICM|[\x02\x08]\x00[\x00\x01\x05\x08\x16]\x00(UL|OB|CS|UI|.\0\0\0)", re.DOTALL
)


def ending(path: Path) -> str:
    """The format's ending in lower case, or nothing."""
    name = path.name.lower()
    return next((ending for ending in FORMATS if name.endswith(ending)), "")


def format_of(path: Path) -> str | None:
    """A key of `ENDINGS`. DICOM is also known by its content, and any folder is taken for it."""
    if path.is_dir():
        return "dicom"
    if known := ending(path):
        return FORMATS[known]
    try:
        with path.open("rb") as stream:
            return "dicom" if DICOM_START.match(stream.read(132)) else None
    except OSError:
        return None


def format_module(name: str) -> ModuleType:
    """A format's `read` and `write`, imported on first use because their libraries load slowly."""
    return import_module(f"nestseg.formats.{name}")


def is_scan_file(path: Path) -> bool:
    """Whether the file is meant as an image or a mask. It may still prove unreadable."""
    if path.name.startswith(".") or path.name.upper() == "DICOMDIR":
        return False
    if ending(path) in ENDINGS["arrays"] and path.is_file():
        # Programs leave arrays of their own beside images, such as nnU-Net's probabilities.
        namesakes = (path.with_suffix(other) for other in FORMATS if other not in ENDINGS["arrays"])
        return not any(map(Path.exists, namesakes)) and format_module("arrays").may_be_image(path)
    is_broken_link = path.is_symlink() and not path.exists()
    return (path.is_file() or is_broken_link) and format_of(path) is not None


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
    if path.is_dir():
        return Path(os.path.abspath(path)).name  # noqa: PTH100 (a link keeps its own name)
    return path.name[: len(path.name) - len(ending(path))]


def sequence_names(paths: Sequence[Path]) -> tuple[str, ...]:
    """What tells the files of a scan's channels apart, such as `t1` and `t2`."""
    parts = [re.split(r"[-_. ]+", scan_name(path).casefold()) for path in paths]
    shared = set.intersection(*map(set, parts or [[]]))
    return tuple("_".join(word for word in words if word not in shared) for words in parts)
