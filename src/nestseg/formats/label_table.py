"""The names and colours that TotalSegmentator and Connectome Workbench keep in an extension of a NIfTI."""

from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import nibabel

from nestseg.labels import Segmentation
from nestseg.labels.assembling import from_label_maps
from nestseg.labels.legend import Label, name_of
from nestseg.scans import Scan


def segments(path: Path, mask: Scan) -> Segmentation | None:
    image: Any = nibabel.load(path)
    contents = (extension.get_content() for extension in image.header.extensions)
    table = next((each for each in contents if isinstance(each, bytes) and b"<LabelTable" in each), None)
    if table is None or mask.channels > 1:
        return None
    described = []
    for entry in ElementTree.fromstring(table.strip(b"\0")).iterfind(".//LabelTable/Label"):
        red, green, blue = (round(255 * float(entry.get(part, 1))) for part in ("Red", "Green", "Blue"))
        if value := int(entry.attrib["Key"]):
            described.append((0, value, Label(name_of(entry.text), (red, green, blue), value)))
    return from_label_maps(mask, [mask.array], described)
