"""The liver's volumes as pictures, for the second paper's experiments."""

import numpy as np
from PIL import Image

from nestseg.datasets import open_dataset
from nestseg.files import replacing
from nestseg.scans import Scan, to_canonical

TUMOUR = 2


def axial_slices(folder):
    """For each patient, the volume's slices as 8-bit pictures, and their labels."""
    dataset = open_dataset(folder)
    for case in dataset.cases:
        scan, mask = dataset.read(case)
        image, labels = (to_canonical(Scan(each, scan.affine)).array.T for each in (scan.array, mask.labels))
        if image.min() < -64:  # Hounsfield units
            image = np.interp(image, (-200, 250), (0, 255))
        yield image.clip(0, 255).round().astype(np.uint8), labels


def write_tumour_slices(liver, out):
    """The slices that show a tumour, each cut to the box round its liver. The names tell the patient."""
    for side in "train", "test":
        for patient, (images, labels) in enumerate(axial_slices(liver / side)):
            for index in np.flatnonzero((labels == TUMOUR).any((1, 2))):
                box = tuple(slice(max(each.min() - 4, 0), each.max() + 5) for each in labels[index].nonzero())
                tumour = (labels[index] == TUMOUR).astype(np.uint8)
                for kind, array in ("images", images[index]), ("masks", tumour):
                    with replacing(out / side / kind / f"{side}{patient}_{index}.png") as partial:
                        Image.fromarray(array[box]).save(partial)
