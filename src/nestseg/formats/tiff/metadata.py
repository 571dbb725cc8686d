"""What ImageJ, OME, Zeiss and the plain tags say about a TIFF's pixel size and channels."""

from typing import Any
from xml.etree import ElementTree

from tifffile import RESUNIT

from nestseg.formats.hyperstack import Calibration
from nestseg.scans.units import millimetres

TAG_UNITS = {RESUNIT.INCH: 25.4, RESUNIT.CENTIMETER: 10.0, RESUNIT.MILLIMETER: 1.0, RESUNIT.MICROMETER: 1e-3}
PRINTERS = (
    72,
    75,
    96,
    100,
    120,
    144,
    150,
    180,
    200,
    240,
    300,
    350,
    360,
    400,
    600,
    720,
    1200,
)  # dots per inch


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
        names = list(info.get("ChannelColors", {}).get("ColorNames", ()))
    elif tiff.is_imagej:
        calibration, names = _imagej(tiff.imagej_metadata, page)
    return calibration if calibration.across else _resolution(page), names


def _ome(xml: str, image: int) -> tuple[Calibration, list[str]]:
    pixels = ElementTree.fromstring(xml).findall("{*}Image/{*}Pixels")[image]
    sizes = (
        float(pixels.get(f"PhysicalSize{axis}", 0))
        * (millimetres(pixels.get(f"PhysicalSize{axis}Unit", "um")) or 0)
        for axis in "XYZ"
    )
    return Calibration(*sizes), [
        each.get("Name", each.get("Fluor", "")) for each in pixels.findall("{*}Channel")
    ]


def _imagej(fields: dict[str, Any], page: Any) -> tuple[Calibration, list[str]]:
    """ImageJ leaves out a unit that is the first axis's, and a step of 1."""
    units = [millimetres(fields.get(key, fields.get("unit"))) or 0 for key in ("unit", "yunit", "zunit")]
    across, down = (1 / count if count else 0 for count in page.resolution)
    sizes = (size * unit for size, unit in zip((across, down, fields.get("spacing", 1)), units, strict=True))
    # Each page has a label. Those that recur on every slice name the channels.
    labels, channels = fields.get("Labels", []), int(fields.get("channels", 1))
    labels = [labels] if isinstance(labels, str) else labels
    names = [label.partition("\n")[0] for label in labels]
    return Calibration(*sizes), names[:channels] if channels > 1 and names[channels:] == names[
        :-channels
    ] else []


def _resolution(page: Any) -> Calibration:
    """Most programs fill these tags with a printer's resolution, which says nothing about the specimen."""
    unit, counts = TAG_UNITS.get(page.resolutionunit), page.resolution
    if not unit or min(counts) <= 0 or counts == (1, 1):
        return Calibration()
    dots = counts[0] * 25.4 / unit
    is_coarse = page.resolutionunit == RESUNIT.INCH and dots <= max(PRINTERS)
    if is_coarse or any(abs(dots / usual - 1) < 1e-3 for usual in PRINTERS):
        return Calibration()
    return Calibration(unit / counts[0], unit / counts[1])
