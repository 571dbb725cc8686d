"""A segmentation in memory: its classes, objects, overlaps and unlabelled pixels."""

from nestseg.labels.assembling import aligned
from nestseg.labels.classes import UNLABELLED, MaskClass, class_colours, default_colour
from nestseg.labels.segmentation import Region, Segmentation

__all__ = [
    "UNLABELLED",
    "MaskClass",
    "Region",
    "Segmentation",
    "aligned",
    "class_colours",
    "default_colour",
]
