"""Fitting the batch and the patch to a GPU's memory, by trying them."""

import torch

from nestseg.networks.device import Device
from nestseg.planning.draft import CHOSEN, Draft
from nestseg.planning.plan import Plan
from nestseg.planning.sizing import step_seconds

USABLE_SHARE = 0.6
"""The rest is for the optimiser, the kept weights, the loss and validation."""
LEAST_BATCH = 2
SHRINKAGE = 0.75
SIDE_MULTIPLE = 8


def fit_to_memory(draft: Draft, channels: int, outputs: int, device: Device) -> Plan:
    """Halve the batch, then shrink the patch, until a step fits. What the user asked for stands."""
    while (smaller := _smaller(draft)) and not _fits(draft.plan, channels, outputs, device):
        draft.overrule(f"more does not fit in the memory of {device.where}", **smaller)
    torch.cuda.empty_cache()
    return draft.plan


def _smaller(draft: Draft) -> dict[str, object]:
    plan = draft.plan
    if draft.reasons.get("batch") != CHOSEN and plan.batch > LEAST_BATCH:
        return {"batch": max(plan.batch // 2, LEAST_BATCH)}
    longest = max(plan.patch)
    if draft.reasons.get("patch") != CHOSEN and longest > 2 * SIDE_MULTIPLE:
        most = int(longest * SHRINKAGE) // SIDE_MULTIPLE * SIDE_MULTIPLE
        return {"patch": tuple(min(side, most) for side in plan.patch)}
    return {}


def _fits(plan: Plan, channels: int, outputs: int, device: Device) -> bool:
    if device.is_cuda:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    try:
        step_seconds(plan, channels, outputs, device)
    except torch.OutOfMemoryError:
        return False
    if not device.is_cuda:
        return True
    available = torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved()
    return torch.cuda.max_memory_allocated() <= USABLE_SHARE * available
