"""Files to `Scan` and back."""

from nestseg.scans.alignment import align, shared_grid
from nestseg.scans.choices import parse_pixel_size
from nestseg.scans.classes import UNLABELLED, MaskClass, class_colours
from nestseg.scans.names import is_scan_file, scan_name
from nestseg.scans.orientation import from_canonical, to_canonical
from nestseg.scans.planes import as_picture, as_volume
from nestseg.scans.reading import read, read_channels, read_mask
from nestseg.scans.scan import Scan
from nestseg.scans.segments import Segment, paint_segments, segments_of
from nestseg.scans.sources import ScanSource, find_scans, is_dicom_folder
from nestseg.scans.writing import check_referable, mask_ending, write_array, write_mask

__all__ = [
    "UNLABELLED",
    "MaskClass",
    "Scan",
    "ScanSource",
    "Segment",
    "align",
    "as_picture",
    "as_volume",
    "check_referable",
    "class_colours",
    "find_scans",
    "from_canonical",
    "is_dicom_folder",
    "is_scan_file",
    "mask_ending",
    "paint_segments",
    "parse_pixel_size",
    "read",
    "read_channels",
    "read_mask",
    "scan_name",
    "segments_of",
    "shared_grid",
    "to_canonical",
    "write_array",
    "write_mask",
]
