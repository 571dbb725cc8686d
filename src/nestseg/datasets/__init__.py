"""Pair, check and split images and masks."""

from nestseg.datasets.dataset import Case, Dataset
from nestseg.datasets.mask_pairs import MaskPair, MaskPairs, open_mask_pairs
from nestseg.datasets.options import DataOptions
from nestseg.datasets.split import Split, split_cases
from nestseg.datasets.surveying import open_dataset, survey

__all__ = [
    "Case",
    "DataOptions",
    "Dataset",
    "MaskPair",
    "MaskPairs",
    "Split",
    "open_dataset",
    "open_mask_pairs",
    "split_cases",
    "survey",
]
