"""Writing a test's arrays as a mask."""

from nestseg.formats import mask_format
from nestseg.labels import Segmentation

BY_ENDING = {
    ".seg.nrrd": "slicer",
    ".dcm": "dicom-seg",
    ".tif": "tiff",
    ".zip": "imagej",
    ".geojson": "geojson",
}


def write_mask(target, labels, like, classes, objects=None):
    """Class indices, in the format that the ending suggests."""
    name = next((name for ending, name in BY_ENDING.items() if target.name.endswith(ending)), "as-input")
    return mask_format(name).write(target, Segmentation.from_labels(like, classes, labels, objects))
