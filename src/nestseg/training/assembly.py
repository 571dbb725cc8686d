"""Putting a training run together from its plan, and bringing it to its end."""

import math

from nestseg.datasets import Dataset, Split
from nestseg.inference.doubt import familiar_range
from nestseg.inference.torch_engine import TorchEngine
from nestseg.model.description import ModelDescription
from nestseg.model.run_folder import RunFolder, write_record
from nestseg.networks.base import SegmentationNetwork
from nestseg.networks.device import Device
from nestseg.planning.plan import Plan
from nestseg.training.budget import Budget
from nestseg.training.checkpoint import write_weights
from nestseg.training.finish import Outcome, choose_finish, choose_weights
from nestseg.training.learner import Learner
from nestseg.training.loop import Training
from nestseg.training.prepared import prepare
from nestseg.training.sampling import Sampler
from nestseg.training.team import Team
from nestseg.training.validation import Validator

FAMILIAR_CASES = 300
SCORING_SECONDS_PER_CASE, SCORING_SECONDS_PER_VOXEL, REPORT_SECONDS = 0.012, 1.5e-7, 1.0


def assemble(
    run: RunFolder,
    plan: Plan,
    model: ModelDescription,
    network: SegmentationNetwork,
    dataset: Dataset,
    split: Split,
    device: Device,
    started: float,
    team: Team | None = None,
) -> Training:
    team = team or Team()
    cases = prepare(dataset, split.train, model, run.path)
    held_out = prepare(dataset, split.validation, model, run.path)
    familiar = familiar_range(case.image for case in cases[:: math.ceil(len(cases) / FAMILIAR_CASES)])
    model = model.model_copy(update={"familiar": familiar})
    # An epoch shows each picture, each slice or, in 3-D, each volume once.
    samples = sum(len(case.labels) if plan.dims == 2 else 1 for case in cases)
    scored_voxels = sum(math.prod(case.shape) for case in split.validation)
    validator = Validator(held_out, model, TorchEngine(network, device), run.path)
    budget = Budget(
        started,
        seconds=plan.time,
        steps=plan.steps,
        batches=plan.epochs and plan.epochs * math.ceil(samples / plan.batch),
        validation_batches=validator.voxels / (plan.batch * math.prod(plan.patch)),
        scoring_seconds=REPORT_SECONDS
        + SCORING_SECONDS_PER_CASE * len(held_out)
        + SCORING_SECONDS_PER_VOXEL * scored_voxels,
    )
    learner = Learner(network, plan, device)
    return Training(run, model, learner, Sampler(cases, plan), validator, budget, team)


def conclude(training: Training) -> Outcome:
    """Choose the weights and the finish, and save the model."""
    outcome = choose_weights(training)
    if training.learner.plan.tune_finish:
        finish = choose_finish(training.validator, outcome, training.sampler.cases)
        training.model = training.model.model_copy(update={"finish": finish})
    write_weights(training.run.weights, outcome.weights)
    write_record(training.run.description, training.model)
    return outcome
