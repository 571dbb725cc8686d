"""How well, and how fast, copies of pictures are found.

python benchmarks/copies.py FOLDER...                  synthetic copies found, and pictures joined
python benchmarks/copies.py FOLDER --time 2000 20000   the seconds for so many pictures, beyond decoding
"""

import argparse
import io
import time
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance

from nestseg.datasets.copies import connected, find_copies, thumbnails
from nestseg.scans import Scan


def compressed(picture, chance):
    saved = io.BytesIO()
    picture.save(saved, "JPEG", quality=int(chance.integers(50, 96)))
    return Image.open(saved).convert("RGB")


def resized(picture, chance):
    scale = chance.uniform(0.5, 2)
    size = [round(side * scale) for side in picture.size] if chance.random() < 0.7 else (320, 320)
    return picture.resize(size, Image.Resampling(chance.choice([0, 1, 2, 3])))


CHANGES = {
    "mirrored": lambda picture, chance: picture.transpose(Image.Transpose(chance.integers(2))),
    "turned": lambda picture, chance: picture.transpose(Image.Transpose(chance.integers(2, 5))),
    "resized": resized,
    "brightened": lambda picture, chance: ImageEnhance.Brightness(picture).enhance(chance.uniform(0.7, 1.3)),
    "re-compressed": compressed,
}


def all_five(picture, chance):
    for change in CHANGES.values():
        picture = change(picture, chance)
    return picture


def tilted(picture, chance):
    return picture.rotate(chance.uniform(-45, 45), Image.Resampling.BILINEAR)


def views_of(picture):
    return thumbnails(Scan(np.asarray(picture)))


def accuracy(files, copied):
    """Each copy is sought among all the pictures, with no other copy of its original to help."""
    chance = np.random.default_rng(0)
    originals = [views_of(Image.open(file).convert("RGB")) for file in files]
    groups = connected(len(files), find_copies(originals))
    sizes = Counter(groups)
    joined = [file.name for file, group in zip(files, groups, strict=True) if sizes[group] > 1]
    print(f"  joined: {len(joined)} of {len(files)} pictures", *joined[:12])
    chosen = chance.permutation(len(files))[:copied]
    pictures = [Image.open(files[at]).convert("RGB") for at in chosen]
    for name, change in (CHANGES | {"all five": all_five, "turned by any angle": tilted}).items():
        images = originals + [views_of(change(picture, chance)) for picture in pictures]
        groups = np.array(connected(len(images), find_copies(images)))
        print(f"  {name}: {np.mean(groups[chosen] == groups[len(files) :]):.1%} of {len(chosen)} found")


def speed(files, count):
    """Beyond the folder's own pictures, each is rolled sideways, which makes it another."""
    spent, images = 0.0, []
    for at in range(count):
        turn, file = divmod(at, len(files))
        scan = Scan(np.roll(np.asarray(Image.open(files[file]).convert("RGB")), 17 * turn, axis=1))
        began = time.process_time()
        images.append(thumbnails(scan))
        spent += time.process_time() - began
    began = time.process_time()
    find_copies(images)
    print(
        f"  {count:,} pictures: {spent:.1f} CPU s for thumbnails, {time.process_time() - began:.1f} to search"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--copies", type=int, default=200, help="of each kind")
    parser.add_argument("--time", nargs="+", type=int, default=[])
    arguments = parser.parse_args()
    for folder in arguments.folders:
        print(folder)
        pictures = sorted(folder.iterdir())
        for number in arguments.time:
            speed(pictures, number)
        if not arguments.time:
            accuracy(pictures, arguments.copies)
