"""Files to `Scan` and `Segmentation`, and back."""

from nestseg.formats.mask_formats import MASK_FORMATS, MaskFormat, mask_format
from nestseg.formats.names import is_scan_file, scan_name
from nestseg.formats.outline_files import is_outline_file, outline_name, read_outlines
from nestseg.formats.reading import read, read_channels, read_mask
from nestseg.formats.sources import ScanSource, find_scans, is_dicom_folder
from nestseg.formats.writing import check_referable, mask_ending, write_array, write_mask

__all__ = [
    "MASK_FORMATS",
    "MaskFormat",
    "ScanSource",
    "check_referable",
    "find_scans",
    "is_dicom_folder",
    "is_outline_file",
    "is_scan_file",
    "mask_ending",
    "mask_format",
    "outline_name",
    "read",
    "read_channels",
    "read_mask",
    "read_outlines",
    "scan_name",
    "write_array",
    "write_mask",
]
