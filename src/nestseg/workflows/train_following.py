"""A run as the processes other than the leader see it. They read the data, and write nothing."""

import tempfile
from pathlib import Path

import torch

from nestseg.datasets import DataOptions, Dataset, Split, open_dataset, split_cases
from nestseg.errors import InputError
from nestseg.inference.torch_engine import untrained_network
from nestseg.model.description import ModelDescription, Record
from nestseg.networks.device import Device
from nestseg.planning.plan import Plan
from nestseg.training.learner import Learner
from nestseg.training.loop import add_gradients
from nestseg.training.prepared import prepare
from nestseg.training.sampling import Sampler
from nestseg.training.team import Team


class Briefing(Record):
    """What the leader has settled."""

    plan: Plan
    model: ModelDescription
    fingerprint: str
    arithmetic: str


def open_split(data: Path, plan: Plan, cache: Path | None = None) -> tuple[Dataset, Split]:
    dataset = open_dataset(
        data, DataOptions(labels=plan.labels, group=plan.group, instances=plan.instances), cache
    )
    share, most = plan.validation_share, plan.most_validation_cases
    return dataset, split_cases(
        dataset, seed=plan.split_seed, share=share, most=most, fold=plan.fold, folds=plan.folds
    )


def device_of(team: Team) -> Device:
    if team.ranks.size == 1:
        return Device.best()
    if 0 < (cards := torch.cuda.device_count()) <= team.ranks.local_rank:
        raise InputError("This machine", f"has {cards} GPU(s)", "Start no more processes on it than that")
    return Device.best(team.ranks)


def arithmetic_of(device: Device) -> str:
    """Gradients can be averaged only between processes that agree in this."""
    return device.where.type + (" in scaled float16" if device.precision == torch.float16 else "")


def follow(team: Team, data: Path, out: Path) -> None:
    device = device_of(team)
    dataset, split = open_split(data, Plan.model_validate_json(team.share()))
    if not (text := team.share()):  # the run is finished already
        return
    briefing = Briefing.model_validate_json(text)
    plan, model = briefing.plan, briefing.model
    if briefing.fingerprint != dataset.fingerprint:
        raise InputError(data, "is not the data that process 0 has", "Give every machine the same files")
    if briefing.arithmetic != arithmetic_of(device):
        raise InputError(
            str(device), f"cannot train beside {briefing.arithmetic}", "Use machines with like devices"
        )
    cases = prepare(dataset, split.train, model, out if out.is_dir() else Path(tempfile.gettempdir()))
    learner = Learner(untrained_network(model), plan, device)
    team.agree()
    add_gradients(team, learner, Sampler(cases, plan), model.outputs)
