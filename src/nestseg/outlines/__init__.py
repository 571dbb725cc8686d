"""Outlines to a segmentation on a scan's grid, and masks back to outlines."""

from nestseg.labels.legend import IGNORED
from nestseg.outlines.drawing import Outlines

__all__ = ["IGNORED", "Outlines"]
