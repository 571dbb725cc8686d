"""The width and the batch: the largest that the budget trains well and the memory holds, found by trying."""

import math
from collections.abc import Callable
from time import perf_counter
from typing import Any

import torch

from nestseg.model.description import OWN
from nestseg.networks import SegmentationNetwork, default_settings
from nestseg.networks.device import Device
from nestseg.networks.encoders import DEFAULT_BACKBONE
from nestseg.planning.draft import Draft
from nestseg.planning.plan import CHOSEN, Plan

STEP_PIXELS = 2**15
WIDTH_SHARES = (1 / 8, 1 / 4, 1 / 2, 1)
PUBLISHED_STEPS, DESIGNED_STEPS = 900, 2500
"""The steps that a network should get before a larger one is worth its cost."""
TIMED_STEPS = 2
OTHER_WORK = 1.2
"""A whole step, with its sampling, loss and optimiser, against the network's passes alone."""
LEAST_GROWTH = 1.4
USABLE_SHARE = 0.6
"""Of a GPU's memory. The rest is for the optimiser, the kept weights, the loss and validation."""
LEAST_BATCH, SHRINKAGE, SIDE_MULTIPLE = 2, 0.75, 8

StepTimer = Callable[[Plan], float]
"""The seconds that a step of this plan takes."""


def choose_capacity(draft: Draft, designed: bool, seconds: float | None, timed: StepTimer) -> None:
    """Take the last rung that gets enough steps in `seconds`, or else the first."""
    ladder = _ladder(draft.plan, designed)
    if not seconds or len(ladder) == 1:
        draft.choose("only --time fits the size", **ladder[0 if designed else -1])
        return
    wanted = DESIGNED_STEPS if designed else PUBLISHED_STEPS
    chosen: dict[str, Any] = {}
    steps = 0.0
    for rung in ladder:
        rung = {name: value for name, value in rung.items() if name not in draft}
        if not rung or rung == chosen:
            continue
        if chosen and steps < LEAST_GROWTH * wanted:
            break
        try:
            affordable = seconds / timed(draft.plan.model_copy(update=rung))
        except torch.OutOfMemoryError:
            affordable = 0  # even the first rung is then fitted to the memory
        if chosen and affordable < wanted:
            break
        chosen, steps = rung, affordable
    draft.choose(f"timed on this machine: the budget buys about {steps:,.0f} steps of this size", **chosen)


def _ladder(plan: Plan, designed: bool) -> list[dict[str, Any]]:
    batch = max(round(STEP_PIXELS / math.prod(plan.patch)), 4 if plan.dims == 2 and not plan.probe else 2)
    if plan.network == OWN:
        return [{"batch": batch}]
    if not designed:
        published = default_settings(plan.network)["width"]
        return [{"width": max(round(published * share), 8), "batch": batch} for share in WIDTH_SHARES]
    rungs = [(32, 1), (32, 2), (64, 2), (64, 4), *([(64, 8)] if plan.encoder == DEFAULT_BACKBONE else [])]
    return [{"width": width, "batch": batch * times} for width, times in rungs]


def fit_to_memory(draft: Draft, device: Device, timed: StepTimer) -> None:
    """Halve the batch, then shrink the patch, until a step fits. What the user asked for stands."""
    while (smaller := _smaller(draft)) and not _fits(draft.plan, device, timed):
        draft.overrule(f"more does not fit in the memory of {device.where}", **smaller)
    torch.cuda.empty_cache()


def _smaller(draft: Draft) -> dict[str, object]:
    plan = draft.plan
    if draft.reasons.get("batch") != CHOSEN and plan.batch > LEAST_BATCH:
        return {"batch": max(plan.batch // 2, LEAST_BATCH)}
    longest = max(plan.patch)
    if draft.reasons.get("patch") != CHOSEN and longest > 2 * SIDE_MULTIPLE:
        most = int(longest * SHRINKAGE) // SIDE_MULTIPLE * SIDE_MULTIPLE
        return {"patch": tuple(min(side, most) for side in plan.patch)}
    return {}


def _fits(plan: Plan, device: Device, timed: StepTimer) -> bool:
    if device.is_cuda:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    try:
        timed(plan)
    except torch.OutOfMemoryError:
        return False
    if not device.is_cuda:
        return True
    available = torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved()
    return torch.cuda.max_memory_allocated() <= USABLE_SHARE * available


def step_seconds(network: SegmentationNetwork, shape: tuple[int, ...], device: Device) -> float:
    network, images, times = device.place(network), device.place_batch(torch.randn(shape)), []
    for _ in range(1 + TIMED_STEPS):
        began = perf_counter()
        with device.autocast():
            total = torch.stack([output.float().square().mean() for output in network(images)]).sum()
        total.backward()
        total.item()  # waits for a GPU
        times.append(perf_counter() - began)
    return OTHER_WORK * min(times)
