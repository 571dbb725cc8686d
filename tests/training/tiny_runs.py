"""Runs that take a fraction of a second, and ways to stop and compare them."""

import signal

import torch
from safetensors.torch import load_file

import nestseg
from nestseg.model.target import Batch
from nestseg.networks.base import SegmentationNetwork

TINY = {"network": "ra-unet++", "width": 8, "depth": 1, "stride": 2, "patch": (16, 16), "batch": 2}
USUAL = TINY | {"steps": 8, "checks": 1, "dropout": 0.0, "tune_finish": False}


def train(data, out, **options):
    """On the processor, where a run repeats bit for bit."""
    return nestseg.train(data, out, **{"device": "cpu"} | USUAL | options)


def as_options(**fields):
    spelled = {name: list(value) if isinstance(value, tuple) else value for name, value in fields.items()}
    return [f"--set={name}={str(value).lower()}" for name, value in spelled.items() if value is not None]


def signal_at(step, number=signal.SIGINT):
    return lambda progress: progress.step == step and signal.raise_signal(number)


def same_weights(one, other):
    one, other = (load_file(run / "weights.safetensors") for run in (one, other))
    return one.keys() == other.keys() and all(torch.equal(one[name], other[name]) for name in one)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def predicts(run, data):
    return nestseg.load(run).predict(min((data / "images").iterdir())) is not None


class Unnormalised(SegmentationNetwork):
    """Without batch norm, a sample's gradient does not depend on the rest of its batch."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        convolution = torch.nn.Conv2d
        self.layers = torch.nn.Sequential(
            convolution(1, 8, 3, padding=1), torch.nn.ReLU(), convolution(8, 8, 1), convolution(8, 2, 1)
        )

    def forward(self, images):
        return self._outputs(self.layers(images))


def batch(seed, size=4):
    images = torch.randn(size, 1, 8, 8, generator=torch.Generator().manual_seed(seed))
    return Batch.of(images, torch.cat([images < 0, images >= 0], 1).float())
