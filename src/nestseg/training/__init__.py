"""Sampling, augmentation, optimisation, checkpoints and the finish."""
