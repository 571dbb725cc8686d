"""The earlier name of `out_of_distribution`, until its last caller has moved."""

from nestseg.inference.out_of_distribution import differences
from nestseg.inference.out_of_distribution import learn_distribution as learn_familiar

__all__ = ["differences", "learn_familiar"]
