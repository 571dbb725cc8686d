"""The size of a step follows the device's memory."""

import math

import pytest
import torch

from nestseg.networks.device import Device
from nestseg.planning.capacity import choose_effort, fit_to_memory
from nestseg.planning.choices import requested_plan
from nestseg.planning.draft import Draft


def holding(pixels):
    def probe(plan):
        if plan.batch * math.prod(plan.patch) > pixels:
            raise torch.OutOfMemoryError
        return 0.001

    return probe


@pytest.mark.parametrize(
    ("asked", "pixels", "fitted"),
    [
        ({}, 8 * 32 * 32, (8, (32, 32))),
        ({}, 5 * 32 * 32, (4, (32, 32))),
        ({}, 2 * 24 * 24, (2, (24, 24))),
        ({"batch": 8}, 8 * 16 * 16, (8, (16, 16))),
        ({"patch": (32, 32)}, 1, (2, (32, 32))),
    ],
)
def test_the_planner_shrinks_the_batch_then_the_patch_but_not_what_was_asked_for(asked, pixels, fitted):
    draft = Draft(requested_plan(asked))
    draft.choose("by the planner", batch=8, patch=(32, 32))
    fit_to_memory(draft, Device.select("cpu"), holding(pixels))
    assert (draft.plan.batch, draft.plan.patch) == fitted


def test_the_ladder_of_sizes_ends_where_the_memory_does():
    draft, timed = Draft(requested_plan({"patch": (64, 64)})), holding(16 * 64 * 64)
    choose_effort(
        draft,
        lambda trial: trial.choose("by the planner", batch=8 * 2**trial.plan.effort),
        lambda plan: 1e6 / timed(plan),
        Device.select("cpu"),
    )
    assert draft.plan.effort == 1
