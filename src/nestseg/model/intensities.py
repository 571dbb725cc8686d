"""Whether a scan's values are calibrated, so that they mean the same in every case."""

from collections.abc import Iterable
from typing import Literal

import numpy as np

from nestseg.scans import Scan

SAMPLED_VALUES = 200_000
USUAL = 0.85
AIR, TISSUE = (-1100, -800), (-200, 300)
BELOW_AIR, BETWEEN = (-1400, -1100), (-600, -300)
"""Ranges as wide as air's, in which CT has next to nothing and little."""
NO_PARTICULAR_MODALITY = (None, "OT", "SC")


def calibrated_unit(scans: Iterable[Scan], channel: int = 0) -> Literal["hounsfield", "8-bit"] | None:
    """What a channel of the training cases is in: Hounsfield units, CT windowed to 8 bits, or neither."""
    verdicts = [(in_hounsfield_units(scan, channel), _is_windowed_ct(scan, channel)) for scan in scans]
    hounsfield, windowed = zip(*verdicts, strict=True)
    if hounsfield.count(True) >= USUAL * len(verdicts):
        return "hounsfield"
    return "8-bit" if all(windowed) else None


def in_hounsfield_units(scan: Scan, channel: int = 0) -> bool | None:
    """None where the values allow it but do not show it, as in a crop without air."""
    if scan.modality not in ("CT", *NO_PARTICULAR_MODALITY):
        return False
    values = sampled_values(scan, channel)
    if not len(values) or values.min() == values.max():
        return None
    if values.min() > -20:  # even fat lies lower; standardised and unsigned values do not
        return False
    if scan.modality == "CT":
        return True
    # Padding that the file does not declare is one value, under air's.
    values = values[(values > values.min()) | (values > AIR[0])]
    below, air, between, tissue = (_share(values, each) for each in (BELOW_AIR, AIR, BETWEEN, TISSUE))
    # Air is a peak of its own. A subtraction image only has a tail, which thins out from zero.
    if air > max(between, 2 * below, 0.002) and tissue > 0.002:
        return True
    is_about_zero = abs(np.median(values)) < values.std() / 4
    return False if is_about_zero and between > max(air, 0.01) else None


def sampled_values(scan: Scan, channel: int = 0) -> np.ndarray:
    """Evenly spread values of a channel, without those that stand for no data."""
    array = scan.array[..., channel] if scan.channels > 1 else scan.array
    step = max(int((array.size / SAMPLED_VALUES) ** (1 / array.ndim)), 1)
    values = array[(slice(None, None, step),) * array.ndim].astype(np.float32).ravel("K")
    return values[np.isfinite(values) & (values != (np.nan if scan.padding is None else scan.padding))]


def fits_8_bits(values: np.ndarray) -> bool:
    """Resampling a windowed scan can overshoot its range a little."""
    return bool(((values > -64) & (values < 320)).all())


def _is_windowed_ct(scan: Scan, channel: int) -> bool:
    """A window cuts off air at one end and bone at the other. MRI that is scaled to 8 bits is not cut."""
    if not scan.is_volume or scan.is_stack or scan.modality not in ("CT", *NO_PARTICULAR_MODALITY):
        return False
    values = sampled_values(scan, channel)
    is_cut = _share(values, (-64, 5)) > 0.3 and 0.003 < _share(values, (250, 320)) < 0.15
    return fits_8_bits(values) and (is_cut or scan.modality == "CT")


def _share(values: np.ndarray, limits: tuple[float, float]) -> float:
    return float(np.count_nonzero((values >= limits[0]) & (values < limits[1])) / max(len(values), 1))
