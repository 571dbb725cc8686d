"""What the network is shown: 2-D or 3-D, the working resolution and the patch."""

import numpy as np

from nestseg.errors import InputError
from nestseg.model.description import OWN
from nestseg.networks.encoders import TRANSFORMER
from nestseg.planning.draft import Draft
from nestseg.planning.plan import Plan
from nestseg.planning.profile import Profile

FRAMED_GROWTH = 1.75
"""A framed object keeps more pixels, up to half of its own, since only texture may set it apart."""
OBJECT_SHARE, SLENDER_SHARE = 0.6, 0.25
"""Of the pixels across that a class would keep."""
SLENDER = 40
LEAST_OBJECT_PIXELS = 3
"""Small objects keep this many across, however large the others are. With fewer they would vanish."""
WHOLE_VOLUME_VOXELS = 64**3
WHOLE_PATCH_VOXELS = 48**3
SMALL_PATCH, USUAL_PATCH, ORIENTING_PATCH, WIDEST_PATCH = 64, 96, 128, 160
MANY_PIECES = 10
THICK_SLICES, DISTANT_SLICES = 2, 3
"""In pixels of the plane: slices that suit 3-D kernels badly, and ones too far apart to serve as channels."""
MOST_PLANE_SIDE = 256


def choose_resolution(draft: Draft, profile: Profile, designed: bool) -> None:
    if not profile.is_volume:
        _refuse_unless(draft.plan.dims == 2 and not draft.plan.neighbours, "dims and neighbours", "volumes")
        _refuse_unless(not draft.plan.spacing, "spacing", "volumes")
        _choose_picture_resolution(draft, profile)
    else:
        _refuse_unless(draft.plan.scale == 1, "scale", "pictures")
        plan = draft.plan
        is_2d = plan.encoder or plan.neighbours or plan.size or ("patch" in draft and len(plan.patch) == 2)
        _choose_volume_resolution(draft, profile, designed and not is_2d)
    _choose_patch(draft, profile)
    plan = draft.plan
    if len(plan.patch) != plan.dims or max(plan.flips, default=0) >= plan.dims:
        raise InputError("patch and flips", f"must suit a {plan.dims}-D network", "Change them, or dims")


def working_steps(plan: Plan, profile: Profile) -> np.ndarray:
    """The length of a working pixel along each of the network's axes."""
    return working_extent(plan, profile) / working_sizes(plan, profile)


def working_extent(plan: Plan, profile: Profile) -> np.ndarray:
    return profile.extent[list(network_axes(plan, profile))]


def working_sizes(plan: Plan, profile: Profile) -> np.ndarray:
    """The median case's size along each of the network's axes."""
    extent = working_extent(plan, profile)
    if plan.size and plan.dims == 2:
        return np.array(plan.size, float) if plan.size[1] else extent * plan.size[0] / extent.max()
    return extent / plan.spacing[-plan.dims :] if plan.spacing else extent * plan.scale


def volume_axes(slice_axis: int) -> tuple[int, int, int]:
    """The RAS axes that become depth, height and width."""
    height, width = (axis for axis in (2, 1, 0) if axis != slice_axis)
    return slice_axis, height, width


def network_axes(plan: Plan, profile: Profile) -> tuple[int, ...]:
    return volume_axes(plan.slice_axis)[-plan.dims :] if profile.is_volume else (0, 1)


def _choose_picture_resolution(draft: Draft, profile: Profile) -> None:
    thinnest, long_side = profile.thickness.min(), profile.extent.max()
    is_framed = profile.pieces <= (4 if profile.is_painted else 2) and thinnest > long_side / 10
    is_framed &= not profile.is_of_slides  # a region's edge is only where somebody stopped
    scale = min(draft.plan.bought.thickness / thinnest, 1)
    reason = f"the thinnest class is about {thinnest:.0f} pixels across"
    if profile.has_objects and not (is_framed or profile.is_painted):
        scale = min(OBJECT_SHARE * draft.plan.bought.thickness / thinnest, 1)
        reason = f"an object is about {thinnest:.0f} pixels across, and must be seen whole to find its centre"
    if profile.elongation > SLENDER and len(profile.thickness) > 1 and not profile.is_painted:
        # Their small pieces are what crossings cut off, and need no finer pixels.
        scale = min(SLENDER_SHARE * draft.plan.bought.thickness / thinnest, 1)
        reason = f"slender classes, {thinnest:.0f} pixels across, are told apart by how they run"
    elif not profile.is_painted and (least := min(LEAST_OBJECT_PIXELS / profile.small_objects, 1)) > scale:
        reason = f"the small objects are about {profile.small_objects:.0f} pixels across"
        scale, is_framed = least, False
    if "scale" not in draft and is_framed:
        # Strokes can overstate an object, and the probe needs more pixels than the network does.
        scale = scale if profile.is_painted else max(scale, min(FRAMED_GROWTH * scale, 0.5))
        if draft.plan.encoder == TRANSFORMER:
            scale = min(draft.plan.bought.transformer.framed_side / long_side, 1)
        side = max(round(long_side * scale / 32) * 32, ORIENTING_PATCH if profile.is_painted else 32)
        draft.choose(f"{reason} and framed by its picture, so it scales with the picture", size=(side, 0))
    elif "size" not in draft:
        draft.choose(reason, scale=significant(scale, 2) if scale < 0.8 else 1.0)


def _choose_volume_resolution(draft: Draft, profile: Profile, can_be_3d: bool) -> None:
    is_thick = profile.spacing.max() > 1.5 * np.median(profile.spacing)
    plan = draft.choose(
        "the axis with the thickest slices" if is_thick else "axial, as no axis is much the thickest",
        slice_axis=int(profile.spacing.argmax()) if is_thick else 2,
    )
    axes = list(volume_axes(plan.slice_axis))
    own, extent = profile.spacing[axes], profile.extent[axes]
    # Where nothing is thin, finer voxels than this only cost time.
    enough = max(
        profile.thickness.min() / plan.bought.thickness,
        min(extent[1:].max() / (MOST_PLANE_SIDE * plan.bought.patch_growth), profile.thickness.min() / 6),
    )
    spacing = np.maximum(own, min(enough, profile.small_objects / LEAST_OBJECT_PIXELS))
    plan = draft.choose(
        "the median spacing, made no finer than the thinnest class and the small objects need",
        spacing=tuple(significant(step, 4) for step in spacing),
    )
    steps = np.array(plan.spacing)
    thickest = profile.thickness.max() / steps.prod() ** (1 / 3)
    is_even = steps[0] <= THICK_SLICES * plan.bought.patch_growth * steps[1:].min() and not profile.is_painted
    if can_be_3d and np.prod(extent / steps) <= WHOLE_VOLUME_VOXELS:
        plan = draft.choose("the volumes are small enough to be seen whole", dims=3)
    elif can_be_3d and is_even and thickest <= plan.bought.spatial.thickest:
        plan = draft.choose(f"objects {thickest:.0f} voxels across fit in a 3-D patch", dims=3)
    else:
        reason = "slices can use a pretrained encoder, and learn faster" if can_be_3d else "as published"
        plan = draft.choose(reason, dims=2)
    if plan.dims == 2 and steps[0] > DISTANT_SLICES * steps[1:].min():
        draft.choose("the next slices are too far away, and would blur this one", neighbours=0)
    elif plan.dims == 2:
        draft.choose("the slice on each side shows what continues in depth", neighbours=1)
    else:
        _refuse_unless(not plan.neighbours and not plan.size, "neighbours and size", "2-D networks")


def _choose_patch(draft: Draft, profile: Profile) -> None:
    plan = draft.plan
    sizes, steps = working_sizes(plan, profile), working_steps(plan, profile)
    # Networks from other libraries often take only sizes that they can halve several times.
    multiple = (16 if plan.dims == 2 else 8) * (2 if plan.network == OWN else 1)
    if plan.dims == 3:
        patch, most = sizes.copy(), plan.bought.spatial.patch_side**3
        if patch.prod() <= WHOLE_VOLUME_VOXELS:
            most = max(most, WHOLE_PATCH_VOXELS)
        while patch.prod() > most:  # a cube of voxels, but for thick slices
            patch[np.argmax(patch * (steps / steps.min() / THICK_SLICES).clip(min=1))] *= 0.95
        draft.choose("as much of a volume as a quick step allows", patch=_rounded(patch, multiple))
    elif profile.is_painted and not profile.is_volume:
        side = ORIENTING_PATCH if plan.size else SMALL_PATCH
        draft.choose(
            "strokes are best learned from many small patches",
            patch=_rounded(np.minimum(sizes, side), multiple),
        )
    elif plan.size:
        draft.choose("the whole picture", patch=_rounded(sizes, multiple))
    else:
        side, reason = USUAL_PATCH, "large or long objects need this much around them"
        if profile.pieces >= MANY_PIECES and 2.5 * profile.thickness.max() / steps.mean() <= SMALL_PATCH:
            side, reason = SMALL_PATCH, "many small objects are best learned from many small patches"
        if profile.sided_axes and len(profile.thickness) - bool(profile.lesions) > 1:
            span = (profile.span[list(network_axes(plan, profile))] / steps).max()
            side = int(np.clip(1.2 * span, USUAL_PATCH, WIDEST_PATCH))
            reason = "the classes are told apart by where they lie, so a patch spans them"
        draft.choose(reason, patch=_rounded(np.minimum(sizes, side * plan.bought.patch_growth), multiple))


def significant(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")


def _rounded(sizes: np.ndarray, multiple: int) -> tuple[int, ...]:
    return tuple(max(round(size / multiple), 1) * multiple for size in sizes.tolist())


def _refuse_unless(holds: bool, fields: str, kind: str) -> None:
    if not holds:
        raise InputError(fields, f"can be set only for {kind}", "Leave that out, or choose another preset")
