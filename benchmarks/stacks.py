"""Counting touching nuclei in synthetic z-stacks: object F1 in 3-D, at an IoU of 0.5.

    python benchmarks/stacks.py [--steps 100]

Models are trained on eight stacks and scored on four more, beside the ready-made `nuclei`.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import tifffile
from measuring import print_table
from scipy import ndimage

import nestseg
from nestseg.metrics.matching import object_f1

EXTENT, PIXEL = np.array([24, 40, 40]), 0.5
"""In micrometres. Nuclei are about 8 across."""
TRAINED = {"A 2-D network": {"dims": 2}, "A 3-D network": {"dims": 3}}


def synthetic_stack(seed, step):
    """Blurred, noisy ellipsoids, flattened where they press on each other, and their numbers."""
    random, spacing = np.random.default_rng(seed), np.array([step, PIXEL, PIXEL])
    centres = []
    for centre in random.uniform(2, EXTENT - 2, (150, 3)):
        if all(np.linalg.norm(centre - other) > 6.5 for other in centres):
            centres.append(centre)
    places = (np.moveaxis(np.indices((EXTENT / spacing).astype(int)), 0, -1) + 0.5) * spacing
    reaches = [np.linalg.norm((places - each) / random.uniform(3.3, 4.8, 3), axis=-1) for each in centres]
    nearest = np.min(reaches, 0)
    objects = np.where(nearest < 1, np.argmin(reaches, 0) + 1, 0)
    glow = random.uniform(90, 180, len(centres) + 1)[objects] * (objects > 0) * (1 - 0.35 * nearest**2)
    glow *= 1 + ndimage.gaussian_filter(random.normal(0, 0.6, glow.shape), 0.5 / spacing)
    image = 20 + ndimage.gaussian_filter(glow, np.array([0.7, 0.35, 0.35]) / spacing)
    return random.normal(image, 8).clip(0, 255).astype(np.uint8), objects.astype(np.uint16)


def write_stacks(folder, seeds, step):
    for seed in seeds:
        for kind, array in zip(("images", "masks"), synthetic_stack(seed, step), strict=True):
            (folder / kind).mkdir(parents=True, exist_ok=True)
            units = {"axes": "ZYX", "unit": "um", "spacing": step}
            file = folder / kind / f"{seed}.tif"
            tifffile.imwrite(file, array, imagej=True, resolution=(1 / PIXEL,) * 2, metadata=units)


def mean_f1(model, folder):
    scores = []
    for file in sorted((folder / "images").iterdir()):
        found, truth = model.predict(file), nestseg.read(folder / "masks" / file.name).array
        scores.append(object_f1(found, truth))
    return f"{np.mean(scores):.3f}"


def measure(folder, step, steps):
    write_stacks(folder / "train", range(8), step)
    write_stacks(folder / "test", range(8, 12), step)
    yield mean_f1(nestseg.load("nuclei"), folder / "test")
    for name, settings in TRAINED.items():
        nestseg.train(folder / "train", folder / name, steps=steps, instances=True, **settings)
        yield mean_f1(nestseg.load(folder / name), folder / "test")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--steps", type=int, default=100)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        rows = [
            (f"{step} µm", *measure(Path(scratch, str(step)), step, options.steps)) for step in (0.5, 1.5)
        ]
    print_table(["Slices every", "Ready-made `nuclei`", *TRAINED], rows)
