"""The range of intensities that the network is shown, where they mean the same in every case."""

import numpy as np

from nestseg.errors import InputError
from nestseg.planning.draft import Draft
from nestseg.planning.profile import Profile

DENSE_HOUNSFIELD, DARKER_HOUNSFIELD = 600, 150
"""Above this, all is bone or metal. And surroundings this much darker than any label are simply dark."""


def choose_window(draft: Draft, profile: Profile) -> None:
    unit, asked = next(filter(None, profile.units), None), draft.plan.window
    channels = [index for index, each in enumerate(profile.units) if each == unit]
    if asked and asked[0] >= asked[1]:
        raise InputError("window", f"runs from {asked[0]:g} to {asked[1]:g}", "Give the lower value first")
    # A window in Hounsfield units, as in a preset, cannot apply to CT that has lost them.
    if unit and ("window" not in draft or (asked and asked[0] < 0 and unit == "8-bit")):
        low, high = np.nanpercentile(profile.labelled_values[:, channels], [0.5, 99.5])
        # The margin keeps an object's surroundings apart from the object.
        # Strokes show little of an object's range.
        margin = max(
            (high - low) / 2, (50 if unit == "hounsfield" else 16) * (4 if profile.is_painted else 1)
        )
        low, high = low - margin, high + margin
        if unit == "hounsfield":  # the long tail of bone would flatten the soft tissues
            high = min(high, max(profile.class_medians[:, channels].max(), DENSE_HOUNSFIELD))
            low = max(low, np.nanpercentile(profile.labelled_values[:, channels], 0.5) - DARKER_HOUNSFIELD)
        window = round(low), round(high)
        draft.overrule("CT is windowed around the labelled tissue", window=window)
    plan = draft.choose("the values are not calibrated, so each case is standardised", window=None)
    if plan.window and unit:
        draft.choose("new scans must be in the same unit", window_unit=unit)
        if len(channels) < profile.channels:
            draft.choose("only these are CT", window_channels=[index + 1 for index in channels])
