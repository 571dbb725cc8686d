"""Pair, check and split images and masks."""

from nestseg.datasets.dataset import Case, Dataset, match_classes
from nestseg.datasets.in_memory import Cases
from nestseg.datasets.mask_pairs import MaskPair, MaskPairs, Predictions, open_mask_pairs, open_predictions
from nestseg.datasets.masks.declared import write_legend
from nestseg.datasets.opening import open_dataset, open_masks, survey
from nestseg.datasets.options import DataOptions
from nestseg.datasets.split import Split, refuse_leaks, split_cases, split_folds

__all__ = [
    "Case",
    "Cases",
    "DataOptions",
    "Dataset",
    "MaskPair",
    "MaskPairs",
    "Predictions",
    "Split",
    "match_classes",
    "open_dataset",
    "open_mask_pairs",
    "open_masks",
    "open_predictions",
    "refuse_leaks",
    "split_cases",
    "split_folds",
    "survey",
    "write_legend",
]
