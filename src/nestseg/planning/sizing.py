"""The largest network that the budget trains well, found by timing it on this machine."""

from collections.abc import Iterable, Mapping
from time import perf_counter
from typing import Any

import torch

from nestseg.networks import build_network
from nestseg.networks.device import Device
from nestseg.planning.draft import Draft
from nestseg.planning.plan import Plan

TIMED_STEPS = 2
OTHER_WORK = 1.2
"""A whole step, with its sampling, loss and optimiser, against the network's passes alone."""
LEAST_GROWTH = 1.4


def choose_size(
    draft: Draft,
    ladder: Iterable[Mapping[str, Any]],
    wanted_steps: int,
    seconds: float,
    channels: int,
    outputs: int,
    device: Device,
) -> None:
    """Take the last rung that gets `wanted_steps` in the time left, or else the first."""
    chosen: Mapping[str, Any] = {}
    steps = 0.0
    for rung in ladder:
        rung = {name: value for name, value in rung.items() if name not in draft}
        if not rung or rung == chosen:
            continue
        if chosen and steps < LEAST_GROWTH * wanted_steps:
            break
        try:
            affordable = seconds / step_seconds(draft.plan.model_copy(update=rung), channels, outputs, device)
        except torch.OutOfMemoryError:
            affordable = 0  # even the first rung is then fitted to the memory later
        if chosen and affordable < wanted_steps:
            break
        chosen, steps = rung, affordable
    draft.choose(f"timed on {device}: the budget buys about {steps:,.0f} steps of this size", **chosen)


def step_seconds(plan: Plan, channels: int, outputs: int, device: Device) -> float:
    network = device.place(build_network(plan.network, channels, outputs, **plan.network_settings))
    images = device.place_batch(torch.randn(plan.batch, channels, *plan.patch))
    times = []
    for _ in range(1 + TIMED_STEPS):
        began = perf_counter()
        with device.autocast():
            total = torch.stack([output.float().square().mean() for output in network(images)]).sum()
        total.backward()
        total.item()  # waits for a GPU
        times.append(perf_counter() - began)
    return OTHER_WORK * min(times)
