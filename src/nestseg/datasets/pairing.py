from nestseg.datasets.layouts.pairing import match_names as match_names
from nestseg.datasets.options import folded as folded
