"""The model that a plan leads to, and the plan fields that an earlier model fixes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from nestseg.datasets import Dataset
from nestseg.errors import InputError
from nestseg.model.description import ModelDescription, Preprocessing, Tiling, Window
from nestseg.model.run_folder import RunFolder
from nestseg.networks import default_settings
from nestseg.planning.draft import Draft
from nestseg.planning.plan import NETWORK_SETTINGS, Plan
from nestseg.planning.profile import Profile
from nestseg.planning.view import volume_axes

LOCAL_NETWORKS = {"ra-unet++", "attention-unet++", "unet++", "unet", "attention-unet", "unet3+", "segnet"}
"""These look only so far, so a tile may be larger than a patch. The others pool over all that they see."""
LARGE_TILE = {2: 512, 3: 96}
FIXED_BY_INIT = ("network", *NETWORK_SETTINGS, "dims", "neighbours")


def describe_model(plan: Plan, dataset: Dataset, profile: Profile) -> ModelDescription:
    windows = profile.windows
    if plan.window:
        low, high = plan.window
        if low >= high:
            raise InputError("window", f"runs from {low:g} to {high:g}", "Give the lower value first")
        # A window in Hounsfield units, as in a preset, cannot apply to CT that has lost them.
        windows = tuple(
            found
            if found and found.unit == "8-bit" and low < 0
            else Window(low=low, high=high, unit=found.unit if found else None)
            for found in windows
        )
    settings = default_settings(plan.network) | plan.network_settings
    multiple = _multiple(plan, settings)
    tile = (
        np.maximum(plan.patch, LARGE_TILE[plan.dims])
        if plan.network in LOCAL_NETWORKS
        else np.array(plan.patch)
    )
    if plan.size and plan.dims == 2:
        tile = np.maximum(tile, min(max(plan.size), LARGE_TILE[2]))
    return ModelDescription(
        network=plan.network,
        settings=settings,
        classes=dataset.classes,
        separates_objects=dataset.has_instances,
        preprocessing=Preprocessing(
            volume=dataset.is_volume,
            channels=dataset.channels,
            windows=windows,
            axes=volume_axes(plan.slice_axis),
            **plan.model_dump(include={"spacing", "scale", "size", "dims", "neighbours"}),
        ),
        tiling=Tiling(
            size=(tile + -tile % multiple).tolist(), multiple=multiple.tolist(), mirror_axes=plan.flips
        ),
    )


def _multiple(plan: Plan, settings: Mapping[str, Any]) -> np.ndarray:
    """The network's total stride, or as much of it as divides the patch that it learned on."""
    strides = settings.get("stride", 1) * 2 ** settings.get("depth", 5)
    return np.gcd(plan.patch, strides)


def inherit(draft: Draft, dataset: Dataset) -> None:
    """Fine-tuning keeps the earlier run's network."""
    source = Path(str(draft.plan.init))
    earlier = RunFolder(source).read_description()
    recipe = earlier.preprocessing
    if recipe.volume != dataset.is_volume or (recipe.volume and recipe.channels != dataset.channels):
        kind = f"volumes of {recipe.channels} channel(s)" if recipe.volume else "pictures"
        raise InputError(source, f"learned from {kind}, unlike {dataset.path}", "Leave out --init")
    fixed = dict.fromkeys(NETWORK_SETTINGS) | earlier.settings
    fixed |= {"network": earlier.network, "dims": recipe.dims, "neighbours": recipe.neighbours}
    wanted = Plan.model_validate(fixed)
    for name in FIXED_BY_INIT:
        if name in draft and draft.fields[name] != getattr(wanted, name):
            raise InputError(
                source, f"has {name} {fixed[name]}, which fine-tuning keeps", f"Leave out {name}, or --init"
            )
    draft.choose("as in the earlier run", **fixed)
    draft.choose("lower, so that what was learned is kept", learning_rate=draft.plan.learning_rate / 2)
