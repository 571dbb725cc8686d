"""Processes that train one network. The leader plans, validates and writes; the rest add gradients."""

import signal
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from nestseg.datasets import Cases, open_dataset
from nestseg.distributed.group import Group
from nestseg.distributed.messages import Briefing, Finished, Opening, Start, Step, Stopped
from nestseg.errors import InputError
from nestseg.networks.device import Device
from nestseg.training.cases import CaseStore
from nestseg.training.checkpoint import pack, unpack
from nestseg.training.interrupts import deferred_interrupts
from nestseg.training.own import OwnParts
from nestseg.training.trainer import Trainer


class LeadingTrainer(Trainer):
    """Each of its steps is taken by every process of the group."""

    def __init__(self, group: Group, fingerprint: str, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._group, self._has_started = group, False
        group.send(
            Briefing(
                plan=self.plan,
                description=self.cases.description,
                cases=tuple(self.cases.by_name),
                late=tuple(self.late.by_name if self.late else ()),
                fingerprint=fingerprint,
                arithmetic=_arithmetic(self.device),
            )
        )

    def step(self, done: float = 0.0) -> Tensor:
        if not self._has_started:
            self._group.send(Start(steps=self.steps), pack(self.state()))
            _join(self, self._group)
            self._has_started = True
        if received := self._group.send(Step(done=done)):
            signal.raise_signal(received)
        return super().step(done)


def follow(group: Group, data: list[Path | Cases], own: OwnParts) -> Finished:
    """A run as the other processes see it. They read the data, and write nothing."""
    with deferred_interrupts() as interrupts:
        while True:
            message, attachment = group.receive(interrupts.received)
            match message:
                case Opening():
                    device = Device.select(message.device, message.precision, group.ranks.local_rank)
                    dataset = open_dataset(data, message.request)
                case Briefing(plan=plan, description=description):
                    if message.fingerprint != dataset.fingerprint:
                        cause = "is not the data that process 0 has"
                        raise InputError(dataset.subject, cause, "Give every machine the same files")
                    if message.arithmetic != _arithmetic(device):
                        cause = f"cannot train beside {message.arithmetic}"
                        raise InputError(str(device), cause, "Use machines with like devices")
                    by_name = {case.name: case for case in dataset.cases}
                    cases, late = (
                        CaseStore(description).select(dataset, map(by_name.__getitem__, names))
                        for names in (message.cases, message.late)
                    )
                    device = own.checked(plan, description, device)
                    network = own.build(description)
                    trainer = Trainer(network, plan, cases, device, own.loss, late if message.late else None)
                case Start():
                    trainer.restore(unpack(attachment), message.steps)
                    _join(trainer, group)
                case Step():
                    trainer.step(message.done)
                case Stopped():
                    interrupts.received = message.signal
                    break
                case Finished():
                    return message
    raise AssertionError("The signal has ended this process")


def average(processes: int, backend: Any, gradients: Tensor) -> None:
    dist.all_reduce(gradients, group=backend)
    gradients.div_(processes)


def _join(trainer: Trainer, group: Group) -> None:
    has_nccl = trainer.device.is_cuda and dist.is_nccl_available()  # Windows has none
    gradients = dist.new_group(backend="nccl") if has_nccl else group.gloo
    trainer.learner.share = partial(average, group.ranks.size, gradients)
    trainer.stream, trainer.batches_per_step = group.ranks.rank, group.ranks.size


def _arithmetic(device: Device) -> str:
    """Gradients can be averaged only between processes that agree in this."""
    return device.where.type + (" in scaled float16" if device.precision == torch.float16 else "")
