"""segmentation_models.pytorch's U-Net on a pretrained ResNet-18, with settings for each task.

    python benchmarks/peers/smp_unet.py TASK SECONDS OUT

It trains on every training case, in bfloat16 where that is native, and reading the data is not counted. Masks
go to OUT.
"""

import math
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import segmentation_models_pytorch as smp
import torch
import torch.nn.functional as F

from nestseg.datasets import open_dataset
from nestseg.formats import mask_format
from nestseg.labels import Segmentation


class Settings(NamedTuple):
    shrink: int
    patch: tuple[int, int]
    batch: int
    mirrors: bool
    long_side: int = 0
    millimetres: float = 0
    window: tuple[int, int] | None = None


TUNED = {
    "angiograms": Settings(1, (64, 64), 8, False),
    "nuclei": Settings(1, (64, 64), 8, True),
    "skin": Settings(2, (96, 128), 4, True),
    "liver": Settings(2, (128, 128), 4, False),
    "hippocampus": Settings(1, (64, 32), 16, False),
    "cardiac": Settings(1, (128, 128), 4, False, millimetres=1.6),
    "abdomen": Settings(1, (128, 128), 4, False, millimetres=2.5),
    "head-neck": Settings(1, (64, 64), 16, False, millimetres=4, window=(-200, 600)),
    "polyps": Settings(1, (160, 160), 4, True, long_side=160),
    "histology": Settings(1, (64, 64), 8, True),
}
PEAK_RATE, WARMUP = 1e-3, 20
HAS_BFLOAT16 = torch.cpu._is_avx512_bf16_supported()  # emulated, it is far slower than float32


def planes_of(scan, channels, settings):
    """(planes, channels, height, width), normalised and shrunk."""
    values = torch.from_numpy(scan.array.astype(np.float32).clip(*settings.window or (None, None)))
    if scan.is_volume:
        planes = values.permute(2, 1, 0)[:, None]
    else:
        planes = values.reshape(1, *scan.shape, -1).movedim(-1, 1).expand(-1, channels, -1, -1)
    is_windowed_ct = scan.is_volume and settings.shrink > 1
    planes = planes / 64 - 1.5 if is_windowed_ct else (planes - planes.mean()) / planes.std()
    if settings.millimetres or settings.long_side:
        scale = settings.long_side / max(scan.shape) or scan.spacing[0] / settings.millimetres
        size = [round(scale * side) for side in planes.shape[2:]]
        return F.interpolate(planes, size, mode="bilinear", antialias=True)
    return F.avg_pool2d(planes, settings.shrink)


def training_planes(dataset, settings):
    for scan, reference in map(dataset.read, dataset.cases):
        labels = reference.labels
        labels = torch.from_numpy(np.array(labels.T if scan.is_volume else labels[None]))
        planes = planes_of(scan, dataset.channels, settings)
        labels = F.interpolate(labels[:, None], planes.shape[2:], mode="nearest-exact")[:, 0]
        yield from zip(planes, labels, strict=True)


def warped_patch(image, labels, settings, random):
    sides, patch = np.array(labels.shape[::-1]), np.array(settings.patch[::-1])
    turn = np.exp(complex(random.uniform(-0.2, 0.2), random.uniform(-0.3, 0.3)))
    signs = random.choice([-1, 1], 2) if settings.mirrors else 1
    matrix = np.array([[turn.real, -turn.imag], [turn.imag, turn.real]]) * signs * patch / sides[:, None]
    shift = random.uniform(-1, 1, (2, 1)) * (1 - 0.8 * patch / sides).clip(min=0.05)[:, None]
    theta = torch.from_numpy(np.hstack([matrix, shift])[None]).float()
    grid = F.affine_grid(theta, [1, 1, *settings.patch], align_corners=False)
    image = F.grid_sample(image[None], grid, "bilinear", "reflection", align_corners=False)
    labels = F.grid_sample(labels[None, None].float(), grid, "nearest", "reflection", align_corners=False)
    return image * random.uniform(0.8, 1.2) + random.uniform(-0.2, 0.2), labels[0].long()


def logits_of(network, images):
    with torch.autocast("cpu", torch.bfloat16, enabled=HAS_BFLOAT16):
        return network(images.contiguous(memory_format=torch.channels_last)).float()


def dice_loss(logits, labels):
    """Over the whole batch, and for the classes that it lacks too, which smp's own loss leaves out."""
    found = logits.softmax(1).transpose(0, 1).flatten(1)
    wanted = labels.flatten() == torch.arange(len(found))[:, None]
    return 1 - ((2 * (found * wanted).sum(1) + 1) / (found.sum(1) + wanted.sum(1) + 1))[1:].mean()


def trained(dataset, settings, seconds):
    torch.manual_seed(0)
    random, classes = np.random.default_rng(0), len(dataset.classes)
    everything = list(training_planes(dataset, settings))
    holders = [[pair for pair in everything if (pair[1] == index).any()] for index in range(1, classes)]
    pools = [everything] * 2 * len(holders) + holders * 3  # three fifths of the planes show a class
    network = smp.Unet(
        "tu-resnet18.a1_in1k", encoder_weights=True, in_channels=dataset.channels, classes=classes
    ).to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.01, fused=True)
    began, step = time.monotonic(), 0
    while (spent := time.monotonic() - began) < seconds:
        step += 1
        rate = PEAK_RATE * min(step / WARMUP, 1) * math.cos(math.pi / 2 * spent / seconds) ** 2
        optimiser.param_groups[0]["lr"] = rate
        chosen = (pools[side] for side in random.integers(len(pools), size=settings.batch))
        patches = [warped_patch(*pool[random.integers(len(pool))], settings, random) for pool in chosen]
        images, labels = map(torch.cat, zip(*patches, strict=True))
        logits = logits_of(network, images)
        (F.cross_entropy(logits, labels) + dice_loss(logits, labels)).backward()
        optimiser.step()
        optimiser.zero_grad()
    print(f"{step} steps")
    return network.eval()


@torch.no_grad()
def predicted(network, scan, channels, settings):
    planes = planes_of(scan, channels, settings)
    height, width = planes.shape[2:]
    padded = F.pad(
        planes, (0, -width % 32, 0, -height % 32), "reflect" if min(height, width) > 32 else "replicate"
    )
    logits = torch.cat([logits_of(network, some)[..., :height, :width] for some in padded.split(8)])
    size = scan.shape[1::-1] if scan.is_volume else scan.shape
    labels = F.interpolate(logits, size, mode="bilinear").argmax(1).byte().numpy()
    return labels.T if scan.is_volume else labels[0]


def main():
    task, seconds, out = Path(sys.argv[1]), float(sys.argv[2]), Path(sys.argv[3])
    settings, training, test = TUNED[task.name], open_dataset(task / "train"), open_dataset(task / "test")
    network = trained(training, settings, seconds)
    ending = ".nii.gz" if test.is_volume else ".png"
    for case in test.cases:
        scan, _ = test.read(case)
        labels = predicted(network, scan, training.channels, settings)
        mask = Segmentation.from_labels(scan, training.classes, labels)
        mask_format("as-input").write(out / f"{case.name}{ending}", mask)


if __name__ == "__main__":
    main()
