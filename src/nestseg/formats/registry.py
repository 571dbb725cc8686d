"""Every format. A new one is a file that has `FORMATS`, and its place in `EVERY_FORMAT`."""

from nestseg.formats import arrays, coco, deferred, geojson, imagej, itk, labelme, picture
from nestseg.formats.format import MaskFormat, OutlineFormat, ScanFormat

EVERY_FORMAT: tuple[ScanFormat | OutlineFormat | MaskFormat, ...] = (
    *picture.FORMATS,
    *deferred.FORMATS,
    *itk.FORMATS,
    *arrays.FORMATS,
    *imagej.FORMATS,
    *geojson.FORMATS,
    *coco.FORMATS,
    *labelme.FORMATS,
)
SCAN_FORMATS = {each.name: each for each in EVERY_FORMAT if isinstance(each, ScanFormat)}
SCAN_ENDINGS = {ending: each for each in SCAN_FORMATS.values() for ending in each.endings}
OUTLINE_FORMATS = [each for each in EVERY_FORMAT if isinstance(each, OutlineFormat)]
KNOWN_FORMATS = ", ".join(each.title for each in SCAN_FORMATS.values())

VIDEOS = (".mp4", ".avi", ".mov", ".mkv", ".mpg", ".mpeg", ".wmv", ".webm", ".m4v")
UNREAD = {
    **dict.fromkeys(VIDEOS, ("a video", "Save its frames as pictures, or as one TIFF stack")),
    **dict.fromkeys((".mrxs", ".scn", ".bif", ".vsi"), ("a whole slide", "Convert it to OME-TIFF")),
    **dict.fromkeys((".webp", ".heic", ".avif", ".jp2"), ("a picture", "Save it as PNG or TIFF")),
    **dict.fromkeys((".mgz", ".mnc"), ("a volume", "Convert it to NIfTI")),
}
"""What a user may expect to be read, unlike other files that lie among scans, and what to do about it."""
