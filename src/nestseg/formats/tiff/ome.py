"""OME-TIFF data sets, whose images and planes may be spread over several files.

Each file describes the whole set, or names the file that does. An image belongs to the file that holds its
first plane, so that it is found once.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import tifffile

from nestseg.errors import InputError


class DataSet(NamedTuple):
    root: Element
    files: dict[Element, list[Path]]
    """For each image that has planes, the file of each of them."""


@contextmanager
def opened(path: Path) -> Iterator[tifffile.TiffFile]:
    """Any TIFF. One of an OME data set shows only its own images, or else those that it has planes of."""
    found, xml = _data_set(path), None
    if found:
        images = _images_of(found, path)
        for image in found.root.findall("{*}Image"):
            if image not in images:
                found.root.remove(image)
        for file in {file for image in images for file in found.files[image]}:
            _check_present(file, path)
        xml = ElementTree.tostring(found.root, "unicode")
    # Micro-Manager's own index would give all positions as one array, and no calibration.
    with tifffile.TiffFile(path, omexml=xml, is_mmstack=False if found else None) as tiff:
        yield tiff


def main_file(path: Path) -> Path:
    """The file whose scans include this file's pixels. It is another only within an OME data set."""
    found = _data_set(path)
    return found.files[_images_of(found, path)[0]][0] if found else path


def _images_of(found: DataSet, path: Path) -> list[Element]:
    own = [image for image, files in found.files.items() if files[0] == path]
    return own or [image for image, files in found.files.items() if path in files]


def _data_set(path: Path) -> DataSet | None:
    """None unless there is a description, and it speaks of this file."""
    if (root := _description(path)) is None:
        return None
    own = root.get("UUID")
    if (pointer := root.find("{*}BinaryOnly")) is not None:
        _check_present(master := path.parent / pointer.get("MetadataFile", ""), path)
        root = (
            ElementTree.parse(master).getroot() if master.suffix in (".ome", ".xml") else _description(master)
        )
        if root is None:
            raise InputError(path, f"is described in {master.name}, which cannot be read", "Copy it again")
        root.set("UUID", own or "")
    links = root.findall(".//{*}TiffData/{*}UUID")
    names = {link.text: link.get("FileName", "") for link in links}
    if own not in names:  # then the name counts, unless the set's only file has been renamed
        own = next((uuid for uuid, name in names.items() if name == path.name or len(names) == 1), None)
    files: dict[Element, list[Path]] = {}
    for image in root.findall("{*}Image"):
        for planes in image.findall("{*}Pixels/{*}TiffData"):
            link = planes.find("{*}UUID")
            is_own = link is None or link.text == own
            files.setdefault(image, []).append(
                path if is_own or link is None else path.parent / names[link.text]
            )
            if is_own and link is not None:
                planes.remove(link)
    return DataSet(root, files) if any(path in each for each in files.values()) else None


def _description(path: Path) -> Element | None:
    with tifffile.TiffFile(path) as tiff:
        xml = tiff.ome_metadata
    try:
        return ElementTree.fromstring(xml) if xml else None
    except ElementTree.ParseError:
        return None


def _check_present(file: Path, path: Path) -> None:
    if not file.is_file():
        cause = f"is part of an OME data set whose file {file.name} is missing"
        raise InputError(path, cause, "Keep all its files in one folder, under their first names")
