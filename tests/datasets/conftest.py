import itertools

import nibabel
import numpy as np
import pytest
from datasets.reading import labels_of
from PIL import Image

from nestseg.datasets import DataOptions, open_dataset


@pytest.fixture
def put(tmp_path):
    """Write a file under `tmp_path`. Without content it is a noisy picture unlike any other."""
    seeds = itertools.count()

    def write(name, content=None, affine=None, shape=(48, 48), **saving):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            content = np.random.default_rng(next(seeds)).integers(0, 255, shape, np.uint8)
        if isinstance(content, str):
            path.write_text(content, encoding="utf-8")
        elif ".nii" in name:
            nibabel.save(nibabel.Nifti1Image(content, np.eye(4) if affine is None else affine), path)
        else:
            (content if isinstance(content, Image.Image) else Image.fromarray(content)).save(path, **saving)
        return path

    return write


@pytest.fixture
def folder_of(put, tmp_path):
    """Write images/ and masks/ for the given masks."""

    def write(masks, names=None, ending=".png", under=""):
        for name, mask in zip(names or map(str, range(len(masks))), masks, strict=True):
            shape = np.shape(mask)[: 3 if ".nii" in ending else 2]
            put(f"./{under}/images/{name}{ending if '.nii' in ending else '.png'}", shape=shape)
            put(f"./{under}/masks/{name}{ending}", mask)
        return tmp_path / under

    return write


@pytest.fixture
def disc():
    """Booleans on `shape`: a disc or a ball."""

    def draw(centre=(24, 24), radius=10, shape=(48, 48)):
        offsets = np.indices(shape).T - centre
        return ((offsets / radius) ** 2).sum(axis=-1).T <= 1

    return draw


@pytest.fixture
def opened():
    """The classes without the background, by name or else by value, and each case's labels."""

    def read(data, **options):
        dataset = open_dataset(data, DataOptions(**options))
        classes = [item.name or item.value for item in dataset.classes[1:]]
        return classes, np.array([labels_of(dataset, case) for case in dataset.cases])

    return read


@pytest.fixture
def labels():
    """Two touching rectangles, of classes 1 and 2."""
    array = np.zeros((48, 48), np.uint8)
    array[5:25, 7:30], array[25:39, 10:27] = 1, 2
    return array


@pytest.fixture
def square(labels):
    return (labels == 1).astype(np.uint8) * 255


@pytest.fixture
def objects():
    """A mask of `count` numbered squares."""

    def draw(count):
        array = np.zeros((48, 48), np.uint16)
        for number in range(count):
            row, column = divmod(number, 6)
            array[8 * row : 8 * row + 6, 8 * column : 8 * column + 6] = number + 1
        return array

    return draw
