"""Filling in every field of the plan that the user has left open, each with its reason."""

import math
from collections.abc import Sequence

import numpy as np

from nestseg.errors import InputError
from nestseg.model.description import OWN, Finish, ModelDescription, Preprocessing, Tiling, Window
from nestseg.model.inputs import noting_inputs
from nestseg.model.target import overlapping_layers
from nestseg.networks import build_network, default_settings
from nestseg.networks.device import Device
from nestseg.networks.encoders import TRANSFORMER, Encoder
from nestseg.planning.architecture import (
    choose_encoder_learning,
    choose_pooling,
    choose_prediction,
    choose_tile,
    design_network,
    inherit_network,
    suits_transformer,
    tile_multiple,
)
from nestseg.planning.augmentation import choose_augmentation, choose_lesions, choose_sampling
from nestseg.planning.capacity import choose_batch, choose_effort, choose_width, fit_to_memory, step_seconds
from nestseg.planning.draft import Draft
from nestseg.planning.effort import least_steps
from nestseg.planning.losses import choose_partial_losses
from nestseg.planning.plan import Plan
from nestseg.planning.pretrained import choose_pretrained, has_weights
from nestseg.planning.profile import LabelledCase, LabelledData, profile_cases
from nestseg.planning.resolution import choose_resolution, volume_axes
from nestseg.planning.window import choose_window

LEAST_TRAINING_SHARE = 0.2
PACKED = 0.2


def make_plan(
    request: Plan, data: LabelledData, cases: Sequence[LabelledCase], device: Device, spent: float = 0.0
) -> Plan:
    """Complete a `requested_plan` from the training `cases`. `spent` is the seconds used so far."""
    if request.time and request.time - spent < LEAST_TRAINING_SHARE * request.time:
        raise InputError(
            "The data",
            f"took {spent:.0f} s to start on and check, which leaves too little of --time for training",
            f"Give --time {math.ceil(spent * 5 / 60)}m or more, or give --steps",
        )

    def timed(plan: Plan) -> float:
        channels = data.channels * (2 * plan.neighbours + 1)
        network = build_network(plan.network, channels, len(data.classes), **plan.network_settings)
        for encoder in network.modules():
            if isinstance(encoder, Encoder):
                encoder.freeze(plan.frozen_stages)
        shape = plan.batch, channels, *plan.patch
        return step_seconds(network, shape, device, device.is_cuda and plan.is_recordable)

    draft, profile = Draft(request), profile_cases(data, cases)
    if request.init:
        inherit_network(draft, profile)
    designed = "network" not in draft
    choose_partial_losses(draft, profile, cases)
    choose_window(draft, profile)
    seconds = request.time and (request.time - spent) / request.fits

    def filled(draft: Draft, has_transformer: bool) -> Draft:
        if has_transformer and draft.plan.effort:
            draft.choose("it knows the object of a photograph best", encoder=TRANSFORMER)
        choose_resolution(draft, profile, designed)
        choose_sampling(draft, profile)
        choose_augmentation(draft, profile)
        choose_lesions(draft, profile, len(data.classes))
        if designed:
            design_network(draft, profile)
        choose_pooling(draft, profile)
        choose_encoder_learning(draft, profile)
        choose_batch(draft)
        choose_prediction(draft, profile)
        return draft

    def affordable(plan: Plan) -> float:
        if seconds:
            return seconds / timed(plan)
        slices = profile.extent[plan.slice_axis] / plan.spacing[0] if plan.spacing and plan.dims == 2 else 1
        return (plan.steps or (plan.epochs or 0) * len(cases) * slices / plan.batch) / plan.fits

    def fitted(draft: Draft, has_transformer: bool) -> Draft:
        if designed and "effort" not in draft:
            wanted = least_steps(has_transformer or draft.plan.encoder == TRANSFORMER, device.is_cuda)
            choose_effort(draft, lambda trial: filled(trial, has_transformer).plan, affordable, wanted)
        return filled(draft, has_transformer)

    begun, draft = draft.plan, fitted(draft, suits_transformer(draft, profile))
    if draft.plan.encoder == TRANSFORMER != begun.encoder and not has_weights(TRANSFORMER):
        draft = fitted(Draft(begun), False)  # from scratch, a transformer learns next to nothing
    if not designed and request.network != OWN:
        choose_width(draft, seconds, timed)
    if device.is_cuda and request.network != OWN:
        fit_to_memory(draft, device, timed)
    choose_tile(draft)
    choose_pretrained(draft)
    if draft.plan.frozen_stages and not (draft.plan.pretrained or draft.plan.init):
        draft.overrule("only what is pretrained can be frozen", frozen_stages=0)
    return draft.plan


def describe_model(plan: Plan, data: LabelledData, cases: Sequence[LabelledCase]) -> ModelDescription:
    """The model that a complete plan leads to, with these training `cases`."""
    assert plan.tile
    window = plan.window and Window(low=plan.window[0], high=plan.window[1], unit=plan.window_unit)
    numbers = range(1, data.channels + 1)
    recipe = Preprocessing(
        volume=data.is_volume,
        channels=data.channels,
        windows=tuple(window if n in (plan.window_channels or numbers) else None for n in numbers),
        axes=volume_axes(plan.slice_axis),
        **plan.model_dump(include={"spacing", "scale", "size", "dims", "neighbours"}),
    )
    sizes = np.sum([case.class_counts for case in cases], 0)
    # Among packed cells, what rises at the picture's edge is another cell and no debris.
    for_objects = Finish(
        speck_share=0.1, core_threshold=0.4, edge_cores=bool(sizes[0] < PACKED * sizes.sum())
    )
    return ModelDescription(
        network=plan.network,
        settings={} if plan.network == OWN else default_settings(plan.network) | plan.network_settings,
        classes=data.classes,
        overlapping=overlapping_layers(sizes.tolist(), data.overlaps, data.has_instances),
        separates_objects=data.has_instances,
        finish=for_objects if data.has_instances else Finish(),
        preprocessing=noting_inputs(recipe, (data.read(case)[0] for case in cases), data.channel_choice),
        tiling=Tiling(
            size=plan.tile,
            multiple=tile_multiple(plan).tolist(),
            mirror_axes=plan.flips,
            averages_flips=plan.average_flips,
            skips_blank=plan.skip_blank,
        ),
    )
