"""Filling in every field of the plan that the user has left open, each with its reason."""

import math
from collections.abc import Mapping
from typing import Any

from nestseg.datasets import Dataset
from nestseg.errors import InputError
from nestseg.networks import default_settings
from nestseg.networks.device import Device
from nestseg.planning.choices import BUDGETS
from nestseg.planning.design import choose_pooling, design_network, designed_ladder, published_ladder
from nestseg.planning.draft import Draft
from nestseg.planning.plan import Plan
from nestseg.planning.pretrained import PUBLISHED, find_weights
from nestseg.planning.profile import Profile
from nestseg.planning.samples import choose_augmentation, choose_lesions, choose_sampling
from nestseg.planning.sizing import choose_size
from nestseg.planning.view import choose_view

DEFAULT_SECONDS = 300.0
SECONDS_PER_VALIDATION_CASE = 4
PUBLISHED_STEPS, DESIGNED_STEPS = 900, 2500
"""The steps that a network should get before a larger one is worth its cost."""
LEAST_TRAINING_SHARE = 0.2


def begin_plan(choices: Mapping[str, Any]) -> Draft:
    """The budget and the split, which must be settled before the training cases can be measured."""
    draft = Draft(choices)
    if not BUDGETS & choices.keys():
        draft.choose("the default", time=DEFAULT_SECONDS)
    if (seconds := draft.plan.time) and "folds" not in draft and "validation_share" not in draft:
        most = max(round(seconds / SECONDS_PER_VALIDATION_CASE), 4)
        draft.choose("scoring more would take time from training", most_validation_cases=most)
    default_settings(draft.plan.network)  # refuses an unknown name before any data is read
    return draft


def complete_plan(draft: Draft, dataset: Dataset, profile: Profile, device: Device, spent: float) -> Plan:
    """`spent` is the seconds that the command has used so far."""
    designed = "network" not in draft
    given = draft.plan
    asked_for_2d = (
        given.encoder or given.neighbours or given.size or ("patch" in draft and len(given.patch) == 2)
    )
    choose_view(draft, profile, can_be_3d=designed and not asked_for_2d)
    choose_sampling(draft, profile)
    choose_augmentation(draft, profile)
    choose_lesions(draft, profile, len(dataset.classes))
    if designed:
        design_network(draft, profile)
    choose_pooling(draft, profile)
    plan = draft.plan
    ladder = designed_ladder(plan) if designed else published_ladder(plan)
    if plan.time:
        if plan.time - spent < LEAST_TRAINING_SHARE * plan.time:
            raise InputError(
                dataset.path,
                f"took {spent:.0f} s to start on and check, which leaves too little of --time for training",
                f"Give --time {math.ceil(spent * 5 / 60)}m or more, or give --steps",
            )
        channels = dataset.channels * (2 * plan.neighbours + 1)
        wanted = DESIGNED_STEPS if designed else PUBLISHED_STEPS
        choose_size(draft, ladder, wanted, plan.time - spent, channels, len(dataset.classes), device)
    else:
        draft.choose("only --time fits the size", **ladder[0 if designed else -1])
    _choose_pretrained(draft)
    return draft.plan


def _choose_pretrained(draft: Draft) -> None:
    if (encoder := draft.plan.encoder) and not draft.plan.init:
        draft.choose("features learned on ImageNet give a head start", pretrained=PUBLISHED.get(encoder))
    if source := draft.plan.pretrained:
        if not encoder:
            raise InputError(
                source, "needs an encoder to go into", "Add, for example, --set encoder=resnet18"
            )
        if not find_weights(source):
            draft.overrule(f"{source} could not be had, so training starts from scratch", pretrained=None)
