"""Pair, check and split images and masks."""

from nestseg.datasets.dataset import Case, Dataset, match_classes
from nestseg.datasets.decoding import without_repeated_channels
from nestseg.datasets.in_memory import Cases
from nestseg.datasets.masks.companions import companion_paths
from nestseg.datasets.masks.declared import write_legend
from nestseg.datasets.opening import open_dataset, open_masks, survey
from nestseg.datasets.options import DataOptions
from nestseg.datasets.predictions import Predictions, open_predictions
from nestseg.datasets.split import Split, refuse_leaks, split_cases, split_folds

__all__ = [
    "Case",
    "Cases",
    "DataOptions",
    "Dataset",
    "Predictions",
    "Split",
    "companion_paths",
    "match_classes",
    "open_dataset",
    "open_masks",
    "open_predictions",
    "refuse_leaks",
    "split_cases",
    "split_folds",
    "survey",
    "without_repeated_channels",
    "write_legend",
]
