"""The starting weights of the planner's 3-D network, learned from synthetic shapes and no real scan.

    python benchmarks/synthetic_shapes.py src/nestseg/planning/synthetic-shapes.safetensors [--steps N]

Each volume is cut into random regions, each with a brightness and textures of its own. The network gives
every voxel a direction, which must be nearer to its own region's mean than to any other's. So it learns edges
and textures, and no class.
"""

import argparse
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file

from nestseg.model.target import Batch, Target
from nestseg.networks import build_network
from nestseg.networks.device import Device
from nestseg.planning.plan import Plan
from nestseg.planning.pretrained import SHAPES_NETWORK
from nestseg.training.learner import Learner
from nestseg.training.optimisers import learning_rate

SIDE, REGIONS, DIRECTIONS, SHARPNESS = 32, 10, 12, 10


def volumes(batch, where):
    """Standardised images (batch, 1, *grid), and the one-hot regions that they show."""

    def chance(channels=1):
        return torch.rand(batch, channels, 1, 1, 1, device=where)

    def noise(knots, channels=1):
        coarse = torch.randn(batch, channels, *[knots] * 3, device=where)
        return F.interpolate(coarse, SIDE, mode="trilinear")

    bulky = REGIONS - 2
    heights = chance(bulky) + 1.5 * chance(bulky) * noise(3, bulky)
    heights += 1.5 * chance(bulky) ** 2 * noise(4, bulky) + chance(bulky) ** 4 * noise(8, bulky)
    blobs = noise(6) + noise(3) / 2 > 0.8 + 2 * chance()
    sheets = ((noise(5) + noise(5) / 5).abs() < 0.12 * chance() - 0.03) & (noise(3) > -0.3)
    labels = heights.max(1, keepdim=True).indices.masked_fill(blobs, bulky).masked_fill(sheets, bulky + 1)

    def by_region(values):
        return values.flatten(1).gather(1, labels.flatten(1)).view_as(labels)

    images = by_region(torch.randn_like(chance(REGIONS)))
    for knots in SIDE, SIDE // 2, SIDE // 4, SIDE // 8:
        images += 1.5 * chance() * by_region(chance(REGIONS) ** 3) * noise(knots)
    images = images.lerp(F.avg_pool3d(images, 3, 1, 1, count_include_pad=False), chance())
    images += 0.7 * (chance() * noise(3) + chance() ** 2 * noise(SIDE))
    regions = labels == torch.arange(REGIONS, device=where).view(-1, 1, 1, 1)
    return F.layer_norm(images, images.shape[1:]), regions.float()


def region_loss(outputs, regions):
    directions, regions = F.normalize(outputs.flatten(2)), regions.flatten(2)
    means, is_absent = F.normalize(regions @ directions.mT, dim=2), regions.sum(2, keepdim=True) == 0
    log_p = (SHARPNESS * means @ directions - 1e3 * is_absent).log_softmax(1)
    dice = (2 * (log_p.exp() * regions).sum(2) + 1) / ((log_p.exp() + regions).sum(2) + 1)
    return 1 - dice.mean() - (log_p * regions).sum(1).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument("--batch", type=int, default=4)
    options, device, plan = parser.parse_args(), Device.select(), Plan(**SHAPES_NETWORK, depth=2)
    torch.manual_seed(0)
    network = build_network(plan.network, 1, DIRECTIONS, **plan.network_settings)
    learner = Learner(network, Target(DIRECTIONS), plan, device, region_loss)
    for step in range(options.steps):
        rate = learning_rate(plan, step, step / options.steps)
        loss = learner.step(Batch.of(*volumes(options.batch, device.where)), rate)
        if step % 100 == 0:
            print(f"Step {step}: loss {loss:.3f}", flush=True)
    kept = {
        name: (tensor.half() if tensor.ndim > 1 else tensor).cpu().contiguous()
        for name, tensor in network.state_dict().items()
        if not name.startswith("heads")
    }
    save_file(kept, options.out)


if __name__ == "__main__":
    main()
