"""A synthetic data set that needs no download: round cells among fibres and specks that are as bright."""

from pathlib import Path

import numpy as np
from PIL import Image

from nestseg.files import replacing


def write_synthetic(folder: Path, cases: int, seed: int, size: int = 96) -> None:
    """Write `cases` grey pictures to `folder/images`, and masks drawn as 0 and 255 to `folder/masks`."""
    chance = np.random.default_rng(seed)
    for number in range(cases):
        for kind, array in zip(("images", "masks"), _draw(chance, size), strict=True):
            with replacing(folder / kind / f"synthetic_{number:03}.png") as partial:
                Image.fromarray(np.rint(255 * array.clip(0, 1)).astype(np.uint8)).save(partial)


def _draw(chance: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
    rows, columns = np.mgrid[:size, :size] / size
    plane = columns + 1j * rows

    def from_random_pose() -> np.ndarray:
        return (plane - complex(*chance.uniform(0.08, 0.92, 2))) * np.exp(1j * chance.uniform(0, 2 * np.pi))

    objects, mask = np.zeros((2, size, size))
    for _ in range(chance.integers(3, 8)):
        offset = from_random_pose()
        lobes = 1 + 0.1 * np.cos(chance.integers(3, 6) * np.angle(offset))
        reach = np.hypot(offset.real, offset.imag * chance.uniform(1, 1.4)) / (
            chance.uniform(0.07, 0.13) * lobes
        )
        mask[reach < 1] = 1
        objects = np.maximum(objects, chance.uniform(0.2, 0.4) * (0.5 + 5 * (1 - reach)).clip(0, 1))
    for _ in range(chance.integers(2, 5)):
        offset = from_random_pose()
        fibre = offset.imag + 0.05 * np.sin(chance.uniform(4, 10) * offset.real)
        objects = np.maximum(objects, chance.uniform(0.25, 0.45) * np.exp(-((fibre / 0.014) ** 2)))
    for _ in range(chance.integers(6, 14)):
        objects = np.maximum(
            objects, chance.uniform(0.3, 0.55) * np.exp(-((abs(from_random_pose()) / 0.02) ** 2))
        )
    shading = chance.uniform(0.2, 0.4) + chance.uniform(0.15, 0.35) * from_random_pose().real
    return shading + objects + chance.normal(0, 0.05, (size, size)), mask
