"""The threads follow what a synthetic machine has free."""

import pytest
import torch

from nestseg.training.pace import Pace


@pytest.fixture
def pace(monkeypatch):
    told = [8]
    monkeypatch.setattr(torch, "get_num_threads", lambda: told[-1])
    monkeypatch.setattr(torch, "set_num_threads", told.append)
    return Pace()


def threads_used(pace, free_cores, steps=2000):
    used = []
    for _ in range(steps):
        used.append(threads := torch.get_num_threads())
        seconds = 1 / threads if threads <= free_cores else (threads - free_cores) / 2
        pace.note(seconds, seconds * (threads if threads <= free_cores else 0.7 * threads))
    return used


def test_an_idle_machine_pays_for_no_trial(pace):
    assert set(threads_used(pace, 8)) == {8}


def test_threads_are_given_up_beside_other_work_and_taken_again_after_it(pace):
    busy = threads_used(pace, 4)
    assert busy.count(4) > 0.95 * len(busy)
    assert threads_used(pace, 8)[-1] == 8


def test_the_process_gets_its_threads_back(pace):
    threads_used(pace, 2)
    pace.close()
    assert torch.get_num_threads() == 8
