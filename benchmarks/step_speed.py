"""nestseg's training step beside the same network in plain float32 PyTorch, on the best device.

python benchmarks/step_speed.py
"""

import argparse
import statistics
from time import perf_counter

import torch
from measuring import hardware, print_table
from torch import nn

from nestseg.networks import build_network
from nestseg.networks.device import Device
from nestseg.networks.nested_blocks import ByteDropout
from nestseg.planning.plan import Plan
from nestseg.training.learner import Learner
from nestseg.training.losses import LOSSES, supervised_loss

RATE = 3e-4
ROUNDS = 5


def plain_step(plan, channels, where):
    network = build_network(plan.network, channels).to(where)
    for module in list(network.modules()):
        for name, child in module.named_children():
            if isinstance(child, ByteDropout):
                setattr(module, name, nn.Dropout(child.dropped_bytes / 256))
    optimiser = torch.optim.Adam(network.parameters(), RATE)

    def step(images, target):
        optimiser.zero_grad()
        loss = supervised_loss(LOSSES[plan.loss], network, network(images), target)
        loss.backward()
        optimiser.step()
        return loss

    return step


def nestseg_step(plan, channels, device):
    learner = Learner(build_network(plan.network, channels), plan, device)
    return lambda images, target: learner.step(images, target, RATE)


def compare(network, shape, device):
    """A row of the table. The two take turns, so that both meet the same machine."""
    plan = Plan(network=network, optimiser="adam", weight_decay=0, loss="bce+dice")
    images = torch.randn(shape, device=device.where)
    target = torch.cat([images[:, :1] < 0, images[:, :1] >= 0], 1).float()
    count = 2 if device.where.type == "cpu" else 20

    def seconds(step):
        began = perf_counter()
        losses = [step(images, target) for _ in range(count)]
        assert losses[-1].isfinite()  # waits for a GPU
        return (perf_counter() - began) / count

    steps = plain_step(plan, shape[1], device.where), nestseg_step(plan, shape[1], device)
    _warm_up, *rounds = [[seconds(step) for step in steps] for _ in range(1 + ROUNDS)]
    plain, ours = map(statistics.median, zip(*rounds, strict=True))
    return (
        network,
        "×".join(map(str, shape)),
        f"{1e3 * plain:.0f}",
        f"{1e3 * ours:.0f}",
        f"{plain / ours:.2f}×",
    )


def report(shapes):
    device = Device.select()
    print(f"{torch.cuda.get_device_name() if device.is_cuda else hardware()}; nestseg on {device}\n")
    header = ["Network", "Batch", "Plain float32, ms", "nestseg, ms", "Speed-up"]
    print_table(header, (compare(network, shape, device) for network, shape in shapes.items()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--network", default="ra-unet++")
    parser.add_argument("--shape", type=int, nargs=4, default=(4, 3, 96, 96), metavar="N")
    options = parser.parse_args()
    report({options.network: options.shape})
