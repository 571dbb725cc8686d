"""What the predictor needs from a runtime."""

from collections.abc import Callable

import numpy as np

Engine = Callable[[np.ndarray], np.ndarray]
"""Maps float32 images (batch, channels, *grid) to float32 logits (batch, outputs, *grid)."""
