"""An image in memory, and its geometry."""

from nestseg.scans.alignment import align, shared_grid
from nestseg.scans.choices import parse_pixel_size
from nestseg.scans.orientation import from_canonical, to_canonical
from nestseg.scans.planes import as_picture, as_volume
from nestseg.scans.scan import Scan

__all__ = [
    "Scan",
    "align",
    "as_picture",
    "as_volume",
    "from_canonical",
    "parse_pixel_size",
    "shared_grid",
    "to_canonical",
]
