"""Pair, check and split images and masks."""

from nestseg.datasets.dataset import Case, Dataset
from nestseg.datasets.in_memory import Cases
from nestseg.datasets.mask_pairs import MaskPair, MaskPairs, open_mask_pairs
from nestseg.datasets.options import DataOptions
from nestseg.datasets.split import Split, split_cases, split_folds
from nestseg.datasets.surveying import open_dataset, survey

__all__ = [
    "Case",
    "Cases",
    "DataOptions",
    "Dataset",
    "MaskPair",
    "MaskPairs",
    "Split",
    "open_dataset",
    "open_mask_pairs",
    "split_cases",
    "split_folds",
    "survey",
]
