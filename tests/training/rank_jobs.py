"""What the processes of test_processes.py do. They are forked from one that has imported nestseg."""

import os
import signal
import sys
import time
from functools import partial

import torch
from safetensors.torch import save_file
from training.tiny_runs import Unnormalised, batch

from nestseg.cli.app import main
from nestseg.distributed.data_parallel import average
from nestseg.distributed.group import joined
from nestseg.distributed.ranks import Ranks
from nestseg.model.target import Batch, Target
from nestseg.networks.device import Device
from nestseg.planning.plan import Plan
from nestseg.training import budget
from nestseg.training.learner import Learner


def as_rank(environment, log, job, *arguments):
    os.environ.update(environment)
    torch.set_num_threads(1)
    with log.open("w") as stream:
        os.dup2(stream.fileno(), 1)
        os.dup2(stream.fileno(), 2)
    job(log, *arguments)


def learn_from_shares(ranks):
    plan, device = Plan(loss="ce", optimiser="sgd"), Device(torch.device("cpu"), torch.float32)
    learner = Learner(Unnormalised(), Target(2), plan, device)
    if ranks.size > 1:
        learner.share = partial(average, ranks.size, None)
    learner.pieces = 1 + ranks.rank  # as if process 1 had less memory
    for step in range(4):
        learner.step(Batch(*map(ranks.share, batch(step))), 0.1)
    return {name: tensor.contiguous() for name, tensor in learner.network.state_dict().items()}


def learn_together(log):
    with joined(ranks := Ranks.of_this_process()):
        save_file(learn_from_shares(ranks), log.with_suffix(".safetensors"))


def command(log, arguments, signal_at_third_step=None):
    """Run nestseg, noting each step's images, and the rate and the weights after it, beside the log."""
    step, seen = Learner.step, []

    def noted(learner, batch, rate):
        if len(seen) == 2 and signal_at_third_step:
            signal.raise_signal(signal_at_third_step)
        loss = step(learner, batch, rate)
        weights = torch.cat([parameter.detach().flatten() for parameter in learner.network.parameters()])
        seen.append({"images": batch.images, "rate": rate, "weights": weights})
        torch.save(seen, log.with_suffix(".pt"))
        return loss

    Learner.step = noted
    if Ranks.of_this_process().leads:  # for it alone, a step takes a minute
        budget.monotonic = lambda: time.monotonic() + 60 * len(seen)
    sys.argv = ["nestseg", *map(str, arguments)]
    main()
