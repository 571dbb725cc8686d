"""Where samples are cut, and how they are varied."""

import numpy as np

from nestseg.errors import InputError
from nestseg.model.preprocessing import WINDOW_SPAN
from nestseg.planning.draft import Draft
from nestseg.planning.effort import LONG_RUN
from nestseg.planning.profile import Profile
from nestseg.planning.resolution import MANY_PIECES, network_axes, working_sizes

ORGAN_MILLIMETRES = 60
"""Anything thinner may be a lesion or a bleed, which its density alone gives away."""
LEAST_LESION_CONTRAST = 0.25
FEW_CASES = 100


def choose_sampling(draft: Draft, profile: Profile) -> None:
    plan = draft.plan
    sizes = working_sizes(plan, profile)
    if plan.dims == len(profile.extent) and np.prod(np.minimum(plan.patch / sizes, 1)) > 0.7:
        draft.choose("a patch holds most of a case anyway", foreground_share=0.0)
    else:
        share = 0.67 if plan.dims == 2 else 0.8  # a 3-D patch on a class still holds much background
        draft.choose("these patches lie on a class, and rare classes get as many", foreground_share=share)


def choose_augmentation(draft: Draft, profile: Profile) -> None:
    plan = draft.plan
    if profile.is_volume:
        if profile.is_painted:
            draft.choose("a few strokes must stand for many views", rotation=25, zoom=1.25)
        # Anatomy has a front and a top. A stack of many cells has neither.
        axes = network_axes(plan, profile)
        free = set(axes if profile.pieces >= MANY_PIECES else (0,)) - set(profile.sided_axes)
        flips = tuple(n for n, axis in enumerate(axes) if axis in free and not profile.is_painted)
        draft.choose("only where nothing tells one side from the other", flips=flips)
        if not (plan.window_unit or profile.is_painted or plan.dims == 3):
            reason = "patients differ in build, and uncalibrated scans in shading and tone"
            draft.choose(reason, rotation=25, zoom=1.25, elastic=0.04, bias_field=0.3, tone=0.4, contrast=0.3)
        elif plan.effort:
            draft.choose("a long run must not learn its cases by heart", rotation=20, zoom=1.2, elastic=0.04)
        if plan.effort >= LONG_RUN and profile.channels > 1 and not plan.window_unit:
            draft.choose("each sequence has a brightness and a contrast of its own", colour=0.2)
        draft.choose("scans lie alike", rotation=12, zoom=1.12)
    else:
        flips = tuple(
            n for n, axis in enumerate(network_axes(plan, profile)) if axis not in profile.sided_axes
        )
        reason = (
            "not along an axis where a class keeps to one side"
            if profile.sided_axes
            else "no class keeps to one side"
        )
        draft.choose(reason, flips=flips, transpose=len(flips) == 2 and plan.patch[0] == plan.patch[1])
        if profile.is_painted:
            turn = {"rotation": 180} if len(flips) == 2 else {}
            draft.choose(
                "a few strokes must stand for many views", zoom=1.3, warp_share=0.6, contrast=0.3, **turn
            )
        if plan.size and len(flips) == 2:
            draft.choose("a large object may lie at any angle", rotation=180, zoom=1.3, warp_share=0.8)
        if profile.has_objects and len(flips) == 2:
            # Where there are several kinds, size and shape may be what tells them apart.
            shapes = {"zoom": 1.4, "stretch": 1.3} if len(profile.thickness) == 1 else {}
            draft.choose(
                "cells lie at any angle, and differ in shape", rotation=180, warp_share=0.8, **shapes
            )
        if plan.effort and plan.size:
            draft.choose("a long run must not learn its cases by heart", elastic=0.06, contrast=0.3)
        draft.choose("views differ by about this much", rotation=20, zoom=1.2, warp_share=0.5)
        if profile.channels == 3 and profile.cases < FEW_CASES and not profile.is_painted:
            draft.choose("a few pictures show few of the stains and lamps", colour=0.2, contrast=0.3)
        elif profile.channels == 3:
            draft.choose("stains and lamps differ in colour", colour=0.1)
    is_calibrated = plan.window_unit and len(plan.window_channels or ()) in (0, profile.channels)
    if is_calibrated:
        draft.choose("the intensities are calibrated", contrast=0.1)
    else:
        draft.choose("brightness differs from case to case", contrast=0.2)
    if is_calibrated and profile.is_volume:
        draft.choose("the same tissue differs between scanners and phases of contrast", tone=0.5)
        if profile.pieces <= 2 and profile.thickness.max() >= ORGAN_MILLIMETRES:
            draft.choose("an organ's density differs between patients", object_contrast=1.4)


def choose_lesions(draft: Draft, profile: Profile, classes: int) -> None:
    if (found := profile.lesions) and (window := draft.plan.window) and draft.plan.window_unit:
        low, high = window
        contrast = found.contrast * WINDOW_SPAN / max(high - low, 1)
        if abs(contrast) >= LEAST_LESION_CONTRAST:
            draft.choose(
                "one class lies as lesions inside another, and synthetic ones add variety",
                lesion_share=0.35,
                lesion_classes=(found.organ, found.lesion),
                lesion_contrast=(round(0.6 * contrast, 2), round(2.6 * contrast, 2)),
            )
    plan = draft.plan
    if plan.lesion_share and (not plan.lesion_classes or max(plan.lesion_classes) >= classes):
        raise InputError(
            "lesion_share",
            f"needs lesion_classes, two of the data's {classes - 1} class(es)",
            "Give the organ's place among the classes and then the lesion's, such as lesion_classes=[1,2]",
        )
