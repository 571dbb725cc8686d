"""Files to `Scan` and `Segmentation`, and back."""

from nestseg.formats.format import MaskFormat
from nestseg.formats.names import is_outline_file, is_scan_file, outline_name, scan_name
from nestseg.formats.reading import read, read_channels, read_labels, read_mask, read_outlines
from nestseg.formats.sources import ScanSource, find_scans, is_dicom_folder
from nestseg.formats.writing import MASK_FORMATS, mask_ending, mask_format, write_array

__all__ = [
    "MASK_FORMATS",
    "MaskFormat",
    "ScanSource",
    "find_scans",
    "is_dicom_folder",
    "is_outline_file",
    "is_scan_file",
    "mask_ending",
    "mask_format",
    "outline_name",
    "read",
    "read_channels",
    "read_labels",
    "read_mask",
    "read_outlines",
    "scan_name",
    "write_array",
]
