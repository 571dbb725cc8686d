"""Outlines to segments on a scan's grid, and masks back to outlines."""

from nestseg.outlines.drawing import Outlines
from nestseg.outlines.outline import IGNORED

__all__ = ["IGNORED", "Outlines"]
