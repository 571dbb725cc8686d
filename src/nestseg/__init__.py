"""Medical image segmentation in minutes, on an ordinary computer."""

from importlib import import_module
from time import monotonic
from typing import TYPE_CHECKING, Any

from nestseg.errors import InputError
from nestseg.version import __version__ as __version__

if TYPE_CHECKING:
    from nestseg.datasets import Cases
    from nestseg.formats import read
    from nestseg.labels import MaskClass, Segmentation
    from nestseg.networks import build_network
    from nestseg.painting.project import Project
    from nestseg.planning.plan import Plan
    from nestseg.scans import Scan
    from nestseg.training.run import TrainingStep
    from nestseg.workflows.compare import compare
    from nestseg.workflows.evaluate import evaluate
    from nestseg.workflows.export import export
    from nestseg.workflows.inspect import inspect
    from nestseg.workflows.load import Model, load
    from nestseg.workflows.measure import measure
    from nestseg.workflows.predict import predict
    from nestseg.workflows.prune import prune
    from nestseg.workflows.train import Run, train

__all__ = [
    "Cases",
    "InputError",
    "MaskClass",
    "Model",
    "Plan",
    "Project",
    "Run",
    "Scan",
    "Segmentation",
    "TrainingStep",
    "build_network",
    "compare",
    "evaluate",
    "export",
    "inspect",
    "load",
    "measure",
    "predict",
    "prune",
    "read",
    "train",
]

IMPORTED_AT = monotonic()
"""The command line counts `--time` from here."""

_HOMES = {
    "Cases": "datasets",
    "Model": "workflows.load",
    "Plan": "planning.plan",
    "Project": "painting.project",
    "Run": "workflows.train",
    "TrainingStep": "training.run",
    "Scan": "scans",
    "read": "formats",
    "Segmentation": "labels",
    "MaskClass": "labels",
    "build_network": "networks",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `import nestseg` is instant and needs no torch."""
    if name not in __all__:
        raise AttributeError(f"module 'nestseg' has no attribute {name!r}")
    return getattr(import_module(f"nestseg.{_HOMES.get(name, f'workflows.{name}')}"), name)


def __dir__() -> list[str]:
    return __all__
