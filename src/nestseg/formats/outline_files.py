"""Which files are outlines, and any of them to `Outlines` or to a refusal that says why not."""

import json
import re
from functools import lru_cache
from importlib import import_module
from os import PathLike
from pathlib import Path
from types import ModuleType

from nestseg.errors import InputError
from nestseg.formats.names import format_of, scan_name
from nestseg.outlines.drawing import Outlines
from nestseg.outlines.limits import check_limit
from nestseg.scans.damage import DamageError, refusing_damage

KNOWN_OUTLINES = "a DICOM structure set, COCO, LabelMe, GeoJSON or ImageJ ROIs"
ENDINGS = (".roi", ".zip", ".geojson", ".json")
# Files are known by how they start, so that one that is cut short is still refused by name.
STRUCTURE_SET = re.compile(
    rb"(\x02\0\x02\0|\x08\0\x16\0).{4}1\.2\.840\.10008\.5\.1\.4\.1\.1\.481\.3", re.DOTALL
)
ROI_SET = re.compile(rb"PK\x05\x06|PK\x03\x04.*?\.(roi|ROI)", re.DOTALL)
JSON_OUTLINES = re.compile(
    rb'"(shapes|annotations)"\s*:\s*\[\s*[{\]]|"imageData"\s*:|"type"\s*:\s*"(Feature|FeatureCollection)"'
    rb'|"images"\s*:\s*\[\s*\{[^}]*"file_name"'
)
ROI_SET_AFFIX = re.compile(r"^roi_?set([-_ .]+|$)|[-_ .]+(roi_?set|rois)$|^rois$", re.IGNORECASE)


def is_outline_file(path: Path) -> bool:
    """Whether the file is meant as outlines. It may still prove unreadable."""
    return not path.name.startswith(".") and _kind(path) is not None


def outline_name(path: Path) -> str:
    """The name of the image that the file is named for, or nothing."""
    if path.suffix.lower() not in ENDINGS:
        return scan_name(path)
    # QuPath's scripts keep the image's own ending: slide.tif.geojson.
    stem = ROI_SET_AFFIX.sub("", path.stem) if path.suffix.lower() == ".zip" else path.stem
    return scan_name(path.with_name(stem)) if stem else ""


def read_outlines(path: str | PathLike[str]) -> tuple[Outlines, ...]:
    """The outlines of each image that the file covers: many in COCO, and else one."""
    path = Path(path)
    if not path.exists():
        raise InputError(path, "does not exist", "Check the path")
    with refusing_damage(path):
        status = path.stat()
        check_limit(path, status.st_size, "bytes")
        try:
            return _read(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        except KeyError as error:
            raise DamageError(f"it lacks the entry {error}") from error


def format_named(name: str) -> ModuleType:
    return import_module(f"nestseg.formats.{name}")


@lru_cache(maxsize=3)  # one COCO file for each of train, val and test
def _read(path: Path, _version: tuple[int, ...]) -> tuple[Outlines, ...]:
    kind = _kind(path) or ("json" if path.suffix.lower() == ".json" else None)
    if kind in ("rtstruct", "imagej"):
        return (format_named(kind).read(path),)
    if kind == "json":
        content = path.read_bytes()
        check_limit(path, content.count(b",") / 2, "points")
        document = json.loads(content)
        if isinstance(document, list) or document.get("type") in format_named("geojson").TYPES:
            return (format_named("geojson").read(path, document),)
        if "shapes" in document:
            return (format_named("labelme").read(path, document),)
        if "images" in document:
            return format_named("coco").read(path, document)
    raise InputError(path, "holds no outlines that nestseg reads", f"Save them as {KNOWN_OUTLINES}")


def _kind(path: Path) -> str | None:
    ending = path.suffix.lower()
    try:
        if not path.is_file():
            return None
        if ending == ".roi" or (ending == ".zip" and ROI_SET.match(_start(path, 2**14))):
            return "imagej"
        if ending == ".geojson" or (
            ending == ".json" and JSON_OUTLINES.search(_start(path, 2**20).replace(b"\0", b""))
        ):
            return "json"
        return (
            "rtstruct" if format_of(path) == "dicom" and STRUCTURE_SET.search(_start(path, 2**11)) else None
        )
    except OSError:
        return None


def _start(path: Path, length: int) -> bytes:
    with path.open("rb") as stream:
        return stream.read(length)
