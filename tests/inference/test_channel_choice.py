"""A picture whose channels fit no model is told how to choose."""

import numpy as np
import pytest

import nestseg
from nestseg.errors import InputError
from nestseg.scans import Scan


def test_two_channels_for_a_model_of_grey_or_colour_pictures_are_offered_as_a_choice():
    with pytest.raises(InputError, match="--channels from 1, 2"):
        nestseg.load("nuclei").predict(Scan(np.ones((32, 32, 2), np.uint8)))
