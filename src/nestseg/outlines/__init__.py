"""Outlines from the tools that labs use, to segments on a scan's grid, and masks back to them."""

from nestseg.outlines.drawing import Outlines
from nestseg.outlines.mask_formats import MASK_FORMATS, MaskFormat, mask_format
from nestseg.outlines.outline import IGNORED
from nestseg.outlines.reading import is_outline_file, outline_name, read_outlines

__all__ = [
    "IGNORED",
    "MASK_FORMATS",
    "MaskFormat",
    "Outlines",
    "is_outline_file",
    "mask_format",
    "outline_name",
    "read_outlines",
]
