"""The lengths that a set of cases is judged by, chosen to suit its pixels."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import median_low

from nestseg.errors import InputError
from nestseg.scans.choices import LENGTH
from nestseg.scans.units import millimetres

CLINICAL_PIXELS = (0.2, 2.0)
"""Pixels of these millimetres are judged in whole millimetres, as challenges do. Others go by their size."""
TOLERANCE, MEDIUM_LESION, LARGE_LESION = 2, 10, 20  # in millimetres or pixels
IMPLAUSIBLE = 20  # times the default tolerance


@dataclass(frozen=True)
class Tolerances:
    unit: str = "px"
    """Of every length: "mm" or "px"."""
    tolerance: float = TOLERANCE
    """The distance that surface Dice forgives."""
    lesion_sizes: tuple[float, float] = (MEDIUM_LESION, LARGE_LESION)
    """The diameters from which a lesion is medium, and large."""

    @classmethod
    def suiting(cls, spacings: Iterable[Sequence[float] | None]) -> "Tolerances":
        """In pixels, unless every case has a spacing."""
        sides = [min(spacing) if spacing else 0 for spacing in spacings]
        if not all(sides):
            return cls()
        pixel = float(f"{median_low(sides):.6g}")  # headers keep 32 bits
        length = 1.0 if CLINICAL_PIXELS[0] <= pixel <= CLINICAL_PIXELS[1] else pixel
        return cls("mm", TOLERANCE * length, (MEDIUM_LESION * length, LARGE_LESION * length))

    def with_tolerance(self, tolerance: float | str | None) -> "Tolerances":
        """A number of `unit`, or a length with a unit of its own, such as "1.5um"."""
        if tolerance is None:
            return self
        option, match = f"--tolerance {tolerance}", LENGTH.fullmatch(str(tolerance).strip().lower())
        unit = match[2].strip() or self.unit if match else None
        factor = 1 if unit == self.unit else millimetres(unit)
        if not (match and factor and math.isfinite(float(match[1]))):
            raise InputError(
                option, "is not a distance", f"Give 0 or more {self.unit}, or a length such as 1.5um"
            )
        if self.unit == "px" != unit:
            cause = "is a length, but not every mask states its pixel size"
            raise InputError(option, cause, "Give --pixel-size, or a tolerance in pixels")
        length = float(match[1]) * factor
        if not match[2] and self.readable[0] != self.unit and length > IMPLAUSIBLE * self.tolerance:
            cause = f"could be millimetres or, as suits these pixels, {self.readable[0]}"
            raise InputError(
                option, cause, f"Write {match[1]}mm or {match[1]}{self.readable[0].replace('µ', 'u')}"
            )
        return replace(self, tolerance=length)

    @property
    def readable(self) -> tuple[str, float]:
        """The unit in which to show lengths to a reader, and how many of it make one `unit`."""
        medium = self.lesion_sizes[0]
        return (self.unit, 1) if medium >= 1 else ("µm", 1e3) if medium >= 1e-3 else ("nm", 1e6)

    def spelled(self, length: float) -> str:
        unit, factor = self.readable
        return f"{length * factor:.4g} {unit}"
