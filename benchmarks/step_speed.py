"""nestseg's training step beside the same network in plain float32 PyTorch, on the best device.

python benchmarks/step_speed.py
"""

import argparse
import statistics
from functools import cache, partial
from multiprocessing import get_context
from time import perf_counter, process_time

import torch
from measuring import hardware, print_table
from torch import nn

from nestseg.model.target import Batch, Target
from nestseg.networks import build_network
from nestseg.networks.device import Device
from nestseg.networks.nested_blocks import ByteDropout
from nestseg.planning.plan import Plan
from nestseg.training.learner import Learner
from nestseg.training.losses import LOSSES, supervised_loss

RATE = 3e-4
ROUNDS = 3


def plain_step(plan, channels, where):
    network = build_network(plan.network, channels).to(where)
    for module in list(network.modules()):
        for name, child in module.named_children():
            if isinstance(child, ByteDropout):
                setattr(module, name, nn.Dropout(child.dropped_bytes / 256))
    optimiser = torch.optim.Adam(network.parameters(), RATE)

    def step(images, target):
        optimiser.zero_grad()
        loss = supervised_loss(
            lambda logits, _: LOSSES[plan.loss](logits, target),
            network,
            network(images),
            Batch.of(images, target),
        )
        loss.backward()
        optimiser.step()
        return loss

    return step


def nestseg_step(plan, channels, device):
    learner = Learner(build_network(plan.network, channels), Target(2), plan, device)
    return lambda images, target: learner.step(Batch.of(images, target), RATE)


@cache
def prepared(is_plain, network, shape):
    device, plan = Device.select(), Plan(network=network, optimiser="adam", weight_decay=0, loss="bce+dice")
    images = torch.randn(shape, device=device.where)
    target = torch.cat([images[:, :1] < 0, images[:, :1] >= 0], 1).float()
    step = plain_step(plan, shape[1], device.where) if is_plain else nestseg_step(plan, shape[1], device)
    return partial(step, images, target), 3 if device.where.type == "cpu" else 10


def seconds(clock, *which):
    step, count = prepared(*which)
    began = clock()
    losses = [step() for _ in range(count)]
    assert losses[-1].isfinite()  # waits for a GPU
    return (clock() - began) / count


def compare(network, shape, clock):
    """A row of the table. The two take turns in separate processes, as nestseg tunes the allocator."""
    spawn = get_context("spawn")
    with spawn.Pool(1) as first, spawn.Pool(1) as second:
        sides = [(first, (clock, True, network, shape)), (second, (clock, False, network, shape))]
        for warming in [process.apply_async(seconds, arguments) for process, arguments in sides]:
            warming.get()
        rounds = [[process.apply(seconds, arguments) for process, arguments in sides] for _ in range(ROUNDS)]
    plain, ours = map(statistics.median, zip(*rounds, strict=True))
    return (
        network,
        "×".join(map(str, shape)),
        f"{1e3 * plain:.1f}",
        f"{1e3 * ours:.1f}",
        f"{plain / ours:.2f}×",
    )


def report(shapes, clock=perf_counter):
    device = Device.select()
    print(f"{torch.cuda.get_device_name() if device.is_cuda else hardware()}; nestseg on {device}\n")
    header = ["Network", "Batch", "Plain float32, ms", "nestseg, ms", "Speed-up"]
    print_table(header, (compare(network, shape, clock) for network, shape in shapes.items()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--network", nargs="+", default=["ra-unet++", "seu2net"])
    parser.add_argument("--shape", type=int, nargs=4, default=(4, 3, 96, 96), metavar="N")
    parser.add_argument("--cpu-time", action="store_true", help="in place of the clock, on a busy machine")
    options = parser.parse_args()
    report(
        dict.fromkeys(options.network, tuple(options.shape)),
        process_time if options.cpu_time else perf_counter,
    )
