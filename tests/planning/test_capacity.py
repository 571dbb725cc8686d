"""The size of a step follows the device's memory."""

import math

import pytest
import torch

from nestseg.networks import build_network
from nestseg.networks.cuda import REHEARSALS
from nestseg.networks.device import Device
from nestseg.planning import capacity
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
        [0, 1, 2, 3],
    )
    assert draft.plan.effort == 1


@pytest.mark.parametrize(("is_recorded", "seconds"), [(True, 1), (False, 7)])
def test_a_step_that_training_replays_is_timed_as_a_replay(monkeypatch, is_recorded, seconds):
    """On this clock, launching the kernels one by one takes 7 s, and replaying them 1 s."""
    network, ticks, results = build_network("unet", 1, width=4, depth=1), [], []
    network.register_forward_hook(lambda *_: ticks.append(7))

    def recording(function, *inputs):
        if len(results) <= REHEARSALS:
            results.append(function(*inputs))
        ticks.append(1)
        return results[-1]

    monkeypatch.setattr(capacity, "Recording", lambda: recording)
    monkeypatch.setattr(capacity, "perf_counter", lambda: sum(ticks))
    timed = capacity.step_seconds(network, (2, 1, 8, 8), Device.select("cpu"), is_recorded)
    assert timed == capacity.OTHER_WORK * seconds
