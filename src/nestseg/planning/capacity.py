"""Effort, width and batch: the most that the budget trains well and the memory holds, found by trying."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from time import perf_counter

import torch

from nestseg.networks import SegmentationNetwork, default_settings
from nestseg.networks.cuda import REHEARSALS, Recording
from nestseg.networks.device import Device
from nestseg.planning.draft import Draft
from nestseg.planning.plan import CHOSEN, Plan

STEP_PIXELS = 2**15
WIDTH_SHARES = (1 / 8, 1 / 4, 1 / 2, 1)
PUBLISHED_STEPS = 900
"""The steps that a network should get before a larger one is worth its cost."""
TIMED_STEPS = 2
OTHER_WORK = 1.4
"""A whole step, with its sampling, loss and optimiser, against the network's passes alone."""
USABLE_SHARE = 0.6
"""Of a GPU's memory. The rest is for the optimiser, the kept weights, the loss and validation."""
LEAST_BATCH, SHRINKAGE, SIDE_MULTIPLE = 2, 0.75, 8

StepTimer = Callable[[Plan], float]
"""The seconds that a step of this plan takes."""


def choose_effort(
    draft: Draft,
    completed: Callable[[Draft], Plan],
    affordable: Callable[[Plan], float],
    wanted: Sequence[int],
) -> None:
    """The highest at which the budget still gives the `wanted` steps. `affordable` counts a plan's."""

    def steps_at(effort: int) -> float:
        return affordable(completed(Draft(draft.plan.model_copy(update={"effort": effort}))))

    chosen, steps = _climb(wanted, steps_at)
    draft.choose(f"the budget buys about {steps:,.0f} steps at this effort", effort=chosen)


def choose_width(draft: Draft, seconds: float | None, timed: StepTimer) -> None:
    """For a named network."""
    if "width" in draft:
        return
    plan, published = draft.plan, default_settings(draft.plan.network)["width"]
    widths = sorted({max(round(published * share), 8) for share in WIDTH_SHARES})
    if not seconds:
        draft.choose("only --time fits the size", width=widths[-1])
        return
    chosen, steps = _climb(
        [PUBLISHED_STEPS] * len(widths),
        lambda at: seconds / timed(plan.model_copy(update={"width": widths[at]})),
    )
    reason = f"timed on this machine: the budget buys about {steps:,.0f} steps of this size"
    draft.choose(reason, width=widths[chosen])


def _climb(wanted: Sequence[int], steps_at: Callable[[int], float]) -> tuple[int, float]:
    """The last rung that gets the steps that it wants, or else the first; and its steps."""
    chosen, steps = 0, 0.0
    for rung, least in enumerate(wanted):
        if rung and steps < least:
            break
        try:
            affordable = steps_at(rung)
        except torch.OutOfMemoryError:
            affordable = 0  # even the first rung is then fitted to the memory
        if rung and affordable < least:
            break
        chosen, steps = rung, affordable
    return chosen, steps


def choose_batch(draft: Draft) -> None:
    plan = draft.plan
    is_fitted = plan.network == "lean-unet++" and not plan.smoothness  # strokes must show at once
    patches = (plan.bought.batch_pixels if is_fitted else STEP_PIXELS) / math.prod(plan.patch)
    least = 4 if plan.dims == 2 and not plan.probe else LEAST_BATCH
    draft.choose("enough for steady norms, in a quick step", batch=max(2 * round(patches / 2), least))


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


def step_seconds(
    network: SegmentationNetwork, shape: tuple[int, ...], device: Device, is_recorded: bool
) -> float:
    """Recorded where training's steps are: launching the kernels one by one takes several times as long."""
    network, images, times = device.place(network), device.place_batch(torch.randn(shape)), []

    def passes(images: torch.Tensor) -> torch.Tensor:
        network.zero_grad()
        with device.autocast():
            total = torch.stack([output.float().square().mean() for output in network(images)]).sum()
        total.backward()
        return total.detach()

    step = partial(Recording(), passes) if is_recorded else passes
    for _ in range(REHEARSALS * is_recorded + 1 + TIMED_STEPS):
        began = perf_counter()
        step(images).item()  # waits for a GPU
        times.append(perf_counter() - began)
    return OTHER_WORK * min(times)
