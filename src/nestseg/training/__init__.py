"""Prepared cases in, weights out: `Trainer` takes the steps, and `run` drives it within a budget."""
