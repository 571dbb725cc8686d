"""The shape of the network, and the sizes in which it can be had."""

import math
from typing import Any

import numpy as np

from nestseg.networks import default_settings
from nestseg.planning.draft import Draft
from nestseg.planning.plan import Plan
from nestseg.planning.profile import Profile
from nestseg.planning.view import THICK_SLICES, working_steps

STEP_PIXELS = 2**15
LARGE_OBJECT_PIXELS = 26
WIDTH_SHARES = (1 / 8, 1 / 4, 1 / 2, 1)


def design_network(draft: Draft, profile: Profile) -> None:
    """The nested grid, strided, since the rows at full resolution are what costs."""
    plan = draft.choose("the nested grid can be pruned later", network="ra-unet++")
    draft.choose("nodes that sum their inputs learn as much in two thirds of the time", lean=True)
    draft.choose("a short run does not overfit", dropout=0.0)
    if plan.dims == 3:
        draft.choose("heads that predict blocks of voxels save seven eighths of the work", stride=2)
        draft.choose("the lowest row then sees the whole patch", depth=2 if max(plan.patch) <= 64 else 3)
        return
    plan = draft.choose("it comes pretrained", encoder="resnet18")
    thickest = profile.thickness.max() / working_steps(plan, profile).mean()
    if thickest >= LARGE_OBJECT_PIXELS or max(plan.patch) > 96:
        plan = draft.choose(f"objects {thickest:.0f} pixels across need reach more than detail", stride=4)
    else:
        plan = draft.choose(f"objects {thickest:.0f} pixels across need detail more than reach", stride=2)
    draft.choose("more rows cost more than they gain in minutes", depth=2)


def choose_pooling(draft: Draft, profile: Profile) -> None:
    """In 3-D, thick slices are not pooled until the other axes have become as coarse."""
    plan = draft.plan
    steps = working_steps(plan, profile)
    if plan.dims == 3 and steps.max() > THICK_SLICES * steps.min():
        levels = []
        for _ in range(plan.depth or default_settings(plan.network).get("depth", 0)):
            factors = np.where(steps > THICK_SLICES * steps.min(), 1, 2)
            levels.append(tuple(factors.tolist()))
            steps = steps * factors
        draft.choose("thick slices are spared until the voxels are near cubes", pooling=tuple(levels))


def designed_ladder(plan: Plan) -> list[dict[str, Any]]:
    batch = _batch(plan)
    if plan.encoder == "resnet18":
        rungs = [(32, 1), (32, 2), (64, 2), (64, 4), (64, 8)]
    else:
        rungs = [(32, 1), (32, 2), (64, 2), (64, 4)]
    return [{"width": width, "batch": batch * times} for width, times in rungs]


def published_ladder(plan: Plan) -> list[dict[str, Any]]:
    published = default_settings(plan.network)["width"]
    return [{"width": max(round(published * share), 8), "batch": _batch(plan)} for share in WIDTH_SHARES]


def _batch(plan: Plan) -> int:
    return max(round(STEP_PIXELS / math.prod(plan.patch)), 4 if plan.dims == 2 else 2)
