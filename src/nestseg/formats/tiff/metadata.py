"""What ImageJ, OME, Zeiss and the plain tags say about a TIFF's values, pixel size and channels."""

from math import isclose
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from tifffile import RESUNIT

from nestseg.errors import InputError
from nestseg.formats.hyperstack import Calibration
from nestseg.scans.units import millimetres, seconds
from nestseg.scans.values import true_values

INCH = 25.4
TAG_UNITS = {RESUNIT.INCH: INCH, RESUNIT.CENTIMETER: 10.0, RESUNIT.MILLIMETER: 1.0, RESUNIT.MICROMETER: 1e-3}
PRINTERS = (72, 75, 96, 100, 120, 144, 150, 180, 200, 240, 300, 350, 360, 400, 600, 720, 1200)
"""Dots per inch. Most programs save one of these with any picture, and it says nothing about the specimen."""
POLYNOMIALS, NO_FUNCTION = range(4), 20  # among the codes of ImageJ's calibration functions
SIGNED = [-32768, 1]
"""The straight line by which ImageJ keeps signed values in unsigned ones."""


def is_ome(tiff: Any) -> bool:
    """Whether OME's description is sound. Programs often keep it after they have changed the pages."""
    return bool(tiff.series[0].kind == "ome")


def describe(tiff: Any, page: Any, image: int) -> tuple[Calibration, list[str]]:
    """The calibration, and the names of the channels."""
    names: list[str] = []
    calibration = Calibration()
    if is_ome(tiff):
        calibration, names = _ome(tiff.ome_metadata, image)
    elif tiff.is_lsm:
        info = tiff.lsm_metadata
        calibration = Calibration(*(1e3 * info[f"VoxelSize{axis}"] for axis in "XYZ"))
        calibration = calibration._replace(interval=info.get("TimeIntervall"))
        names = list(info.get("ChannelColors", {}).get("ColorNames", ()))
    elif tiff.is_imagej:
        calibration, names = _imagej(tiff.imagej_metadata, page)
    return calibration if calibration.across else _resolution(page)._replace(
        interval=calibration.interval
    ), names


def _ome(xml: str, image: int) -> tuple[Calibration, list[str]]:
    pixels = ElementTree.fromstring(xml).findall("{*}Image/{*}Pixels")[image]
    across, down, step = (
        float(pixels.get(f"PhysicalSize{axis}", 0))
        * (millimetres(pixels.get(f"PhysicalSize{axis}Unit", "um")) or 0)
        for axis in "XYZ"
    )
    # Converters carry a printer's resolution over. Those that are round in micrometres may be meant.
    if any(isclose(across * dots, INCH, rel_tol=1e-4) for dots in PRINTERS if 50_800 % dots):
        across = down = 0
    interval = float(pixels.get("TimeIncrement", 0)) * (seconds(pixels.get("TimeIncrementUnit", "s")) or 0)
    names = [each.get("Name", each.get("Fluor", "")) for each in pixels.findall("{*}Channel")]
    return Calibration(across, down, step, interval), names


def _imagej(fields: dict[str, Any], page: Any) -> tuple[Calibration, list[str]]:
    """ImageJ leaves out a unit that is the first axis's, and a step of 1."""
    units = [millimetres(fields.get(key, fields.get("unit"))) or 0 for key in ("unit", "yunit", "zunit")]
    if fields.get("unit") == "um" and page.resolutionunit == RESUNIT.CENTIMETER:
        units[:2] = [TAG_UNITS[RESUNIT.CENTIMETER]] * 2
    count = page.resolution[0]
    if _is_printers(count, units[0]) and (units[0] != INCH or count >= min(PRINTERS)):
        units = [0, 0, 0]
    sizes = (*(1 / count if count else 0 for count in page.resolution), fields.get("spacing", 1))
    across, down, step = (size * unit for size, unit in zip(sizes, units, strict=True))
    interval = fields.get("finterval", 0) * (seconds(fields.get("tunit", "s")) or 0)
    # Each page has a label. Those that recur on every slice name the channels.
    labels, channels = fields.get("Labels", []), int(fields.get("channels", 1))
    names = [label.partition("\n")[0] for label in ([labels] if isinstance(labels, str) else labels)]
    are_channels = channels > 1 and names[channels:] == names[:-channels]
    return Calibration(across, down, step, interval), names[:channels] if are_channels else []


def imagej_values(path: Path, stored: np.ndarray, fields: dict[str, Any], as_mask: bool) -> np.ndarray:
    """The values as ImageJ measures them. A mask may have kept its image's calibration, which it ignores."""
    function = fields.get("cf", NO_FUNCTION)
    terms = [fields[key] for key in ("c0", "c1", "c2", "c3", "c4") if key in fields]
    if function == NO_FUNCTION or stored.dtype.kind == "f":
        return stored
    if as_mask and (terms != SIGNED or stored.min() < -SIGNED[0]):
        return stored
    if function not in POLYNOMIALS or len(terms) < 2:
        cause = f"has values that ImageJ calibrates by a curve that is no polynomial (cf={function})"
        raise InputError(path, cause, "In ImageJ, choose Image > Type > 32-bit and save it again")
    low = int(np.iinfo(stored.dtype).min)  # ImageJ shifts signed values before it calibrates them
    levels = np.arange(int(stored.min()), int(stored.max()) + 1)
    table = np.polynomial.polynomial.polyval(levels - low, terms[: function + 2])
    table = true_values(table.clip(0) if fields.get("zeroclip") else table)
    return np.stack([table[page.astype(np.int32) - levels[0]] for page in stored])


def _resolution(page: Any) -> Calibration:
    unit, counts = TAG_UNITS.get(page.resolutionunit), page.resolution
    if not unit or min(counts) <= 0 or counts == (1, 1) or _is_printers(counts[0], unit):
        return Calibration()
    return Calibration(unit / counts[0], unit / counts[1])


def _is_printers(count: float, unit: float) -> bool:
    """Whether `count` pixels to a unit of this many millimetres is a setting for printing."""
    if unit == INCH and count <= max(PRINTERS):
        return True
    return unit >= 10 and any(isclose(count * INCH / unit, dots, rel_tol=1e-3) for dots in PRINTERS)
