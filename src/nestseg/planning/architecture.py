"""Which network is trained, in what shape, and how much of a scan it sees at once."""

from pathlib import Path

import numpy as np

from nestseg.errors import InputError
from nestseg.model.description import OWN
from nestseg.model.run_folder import RunFolder
from nestseg.networks import default_settings
from nestseg.networks.encoders import TRANSFORMER
from nestseg.planning.draft import Draft
from nestseg.planning.effort import LONG_RUN
from nestseg.planning.plan import NETWORK_SETTINGS, Plan
from nestseg.planning.profile import Profile
from nestseg.planning.resolution import (
    THICK_SLICES,
    USUAL_PATCH,
    choose_resolution,
    working_sizes,
    working_steps,
)

LARGE_OBJECT_PIXELS = 26
BOUGHT = "as much as the effort buys"
LOWEST_SIDE = 8
MOST_FLIPPED_PIXELS = 200_000
LOCAL_NETWORKS = {
    "lean-unet++", "ra-unet++", "attention-unet++", "unet++", "unet", "attention-unet", "unet3+", "segnet"
}  # fmt: skip
"""These look only so far, so a tile may be larger than a patch. The others pool over all that they see."""
LARGE_TILE = {2: 512, 3: 96}
MEANT_FOR_RESNET = (
    "network", "encoder", "pretrained", "probe", "stride", "depth", "size", "scale", "patch", "tile",
    "optimiser", "learning_rate", "encoder_rate", "frozen_stages",
)  # fmt: skip
"""The user's choice of one of these could ruin a transformer, so the planner then takes none by itself."""


def suits_transformer(draft: Draft, profile: Profile) -> bool:
    """It beats a ResNet on photographs that frame their object, but not on scans, nor in patches."""
    is_photograph = not profile.is_volume and profile.channels == 3
    is_open = not (profile.has_objects or profile.is_painted or any(n in draft for n in MEANT_FOR_RESNET))
    if not (is_photograph and is_open and profile.thickness.min() >= LARGE_OBJECT_PIXELS):
        return False
    choose_resolution(trial := Draft(draft.plan), profile, designed=True)
    return bool(trial.plan.size)


def design_network(draft: Draft, profile: Profile) -> None:
    """The nested grid, strided, since the rows at full resolution are what costs."""
    plan = draft.choose(
        "a nested grid whose nodes learn quickly, and can be pruned later", network="lean-unet++"
    )
    planar, spatial = plan.bought.planar, plan.bought.spatial
    if plan.dims == 3:
        plan = draft.choose(BOUGHT, stride=spatial.stride, width=spatial.width)
        depth = np.clip(np.ceil(np.log2(max(plan.patch) / (plan.stride or 1) / LOWEST_SIDE)), 2, 4)
        draft.choose("the lowest row then sees the whole patch", depth=int(depth))
        return
    plan = draft.choose("it comes pretrained", encoder=planar.encoder)
    if plan.encoder == TRANSFORMER:
        draft.choose(BOUGHT, width=planar.width)
        draft.choose("its tokens see the whole patch, so the grid need only add the edges", stride=4, depth=2)
    thicknesses = profile.thickness / working_steps(plan, profile).mean()
    thinnest, thickest = thicknesses.min(), thicknesses.max()
    is_large = (
        bool(plan.size) if profile.is_painted and not profile.is_volume else thickest >= LARGE_OBJECT_PIXELS
    )
    if planar.largest_stride < 4:
        plan = draft.choose("the budget pays for both detail and reach", stride=planar.largest_stride)
    elif plan.effort >= LONG_RUN and thinnest < LARGE_OBJECT_PIXELS:
        reason = f"the budget pays for the detail that a class {thinnest:.0f} pixels across needs"
        plan = draft.choose(reason, stride=2, width=planar.width // 2)
    elif is_large or max(plan.patch) > USUAL_PATCH * plan.bought.patch_growth:
        plan = draft.choose(f"objects {thickest:.0f} pixels across need reach more than detail", stride=4)
    else:
        plan = draft.choose(f"objects {thickest:.0f} pixels across need detail more than reach", stride=2)
    is_seen_whole = working_sizes(plan, profile).max() <= LARGE_TILE[2]
    if is_seen_whole and profile.is_painted and not profile.is_volume and profile.channels in (1, 3):
        draft.choose("from a few strokes, its features tell what is meant", probe="dinov2-small")
    deepest = 3 if plan.stride == 4 else 4  # a ResNet has four stages
    draft.choose(BOUGHT, width=planar.width, depth=min(planar.depth, deepest))


def choose_encoder_learning(draft: Draft, profile: Profile) -> None:
    plan = draft.plan
    if plan.encoder == TRANSFORMER:
        draft.choose("a pretrained transformer bears only small changes", encoder_rate=0.015, frozen_stages=2)
    if not plan.encoder or profile.is_painted:
        return
    draft.choose("pretrained features are lost if they change fast", encoder_rate=0.3)
    is_grey_or_colour = not plan.neighbours and profile.channels in ((1,) if profile.is_volume else (1, 3))
    if plan.stride == 4 and is_grey_or_colour and not plan.effort:
        draft.choose("large objects need no new edge filters, and the steps are quicker", frozen_stages=2)


def choose_prediction(draft: Draft, profile: Profile) -> None:
    plan = draft.plan
    if plan.network != "lean-unet++" or profile.is_painted:
        return
    if profile.is_volume and profile.has_empty_margins:
        draft.choose("nothing is labelled in padding or air", skip_blank=True)
    views, pixels = 2 ** len(plan.flips), working_sizes(plan, profile).prod()
    if plan.flips and plan.effort >= LONG_RUN and not profile.is_of_slides:
        draft.choose("after so long a run, mirror images are worth their time", average_flips=True)
    is_small = views * pixels <= MOST_FLIPPED_PIXELS and plan.encoder != TRANSFORMER
    if plan.flips and not profile.is_volume and is_small:
        draft.choose("mirror images of pictures this small cost little", average_flips=True)


def choose_pooling(draft: Draft, profile: Profile) -> None:
    """In 3-D, thick slices are not pooled until the other axes have become as coarse."""
    plan = draft.plan
    steps = working_steps(plan, profile)
    if plan.dims == 3 and plan.network != OWN and steps.max() > THICK_SLICES * steps.min():
        levels = []
        for _ in range(plan.depth or default_settings(plan.network).get("depth", 0)):
            factors = np.where(steps > THICK_SLICES * steps.min(), 1, 2)
            levels.append(tuple(factors.tolist()))
            steps = steps * factors
        draft.choose("thick slices are spared until the voxels are near cubes", pooling=tuple(levels))


def choose_tile(draft: Draft) -> None:
    plan = draft.plan
    tile, reason = np.array(plan.patch), "the network is used on what it learned from: a patch"
    if plan.network in LOCAL_NETWORKS and plan.encoder != TRANSFORMER:
        tile, reason = np.maximum(tile, LARGE_TILE[plan.dims]), "large tiles predict faster"
    elif plan.size and plan.network != OWN:
        tile, reason = np.maximum(tile, min(max(plan.size), LARGE_TILE[2])), "a picture is predicted whole"
    elif plan.encoder == TRANSFORMER:
        tile = np.maximum(tile, np.minimum(2 * tile, LARGE_TILE[2]))
        reason = "the transformer bears twice the patch that it learned on"
    plan = draft.choose(reason, tile=(tile + -tile % tile_multiple(plan)).tolist())
    if len(plan.tile or ()) != plan.dims or (plan.tile % tile_multiple(plan)).any():
        raise InputError("tile", f"must be multiples of {tile_multiple(plan).tolist()}", "Change it")


def tile_multiple(plan: Plan) -> np.ndarray:
    """The network's total stride, or as much of it as divides the patch that it learned on."""
    if plan.network == OWN:  # nothing is known of the sizes that it takes
        return np.array(plan.patch)
    settings = default_settings(plan.network) | plan.network_settings
    return np.gcd(plan.patch, settings.get("stride", 1) * 2 ** settings.get("depth", 5))


def inherit_network(draft: Draft, profile: Profile) -> None:
    """Fine-tuning keeps the earlier run's network."""
    source = Path(str(draft.plan.init))
    earlier = RunFolder(source).read_description()
    recipe = earlier.preprocessing
    if recipe.volume != profile.is_volume or (recipe.volume and recipe.channels != profile.channels):
        kind = f"volumes of {recipe.channels} channel(s)" if recipe.volume else "pictures"
        raise InputError(source, f"learned from {kind}, unlike this data", "Leave out --init")
    if earlier.network == OWN and draft.plan.network != OWN:
        raise InputError(source, "holds your own network", "Fine-tune it in Python, with the same network=")
    fixed = dict.fromkeys(NETWORK_SETTINGS) | earlier.settings
    fixed |= {"network": earlier.network, "dims": recipe.dims, "neighbours": recipe.neighbours}
    wanted = Plan.model_validate(fixed)
    for name in fixed:
        if name in draft and getattr(draft.plan, name) != getattr(wanted, name):
            raise InputError(
                source, f"has {name} {fixed[name]}, which fine-tuning keeps", f"Leave out {name}, or --init"
            )
    draft.choose("as in the earlier run", **fixed)
    draft.choose("lower, so that what was learned is kept", learning_rate=draft.plan.learning_rate / 2)
