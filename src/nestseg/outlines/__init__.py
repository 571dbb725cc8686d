"""Outlines from the tools that labs use, to segments on a scan's grid, and masks back to them."""

from nestseg.outlines.mask_formats import MASK_FORMATS, MaskFormat, mask_format

__all__ = ["MASK_FORMATS", "MaskFormat", "mask_format"]
