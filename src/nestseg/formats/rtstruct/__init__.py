"""DICOM structure sets: contours in millimetres. A slice's position is its first pixel's centre."""

from nestseg.formats.rtstruct.reading import read
from nestseg.formats.rtstruct.writing import check_placed, write

__all__ = ["check_placed", "read", "write"]
