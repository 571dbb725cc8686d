"""Every network by its one name."""

import difflib
import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from nestseg.errors import InputError, raise_together
from nestseg.networks.base import SegmentationNetwork
from nestseg.networks.ddrnet import DdrNet
from nestseg.networks.dnlnet import DnlNet
from nestseg.networks.gscnn import Gscnn
from nestseg.networks.nested import NestedGrid
from nestseg.networks.rsu import U2Net
from nestseg.networks.settings import checked_settings
from nestseg.networks.single_value_norm import allow_single_values
from nestseg.networks.unet import AttentionUNet, UNet, UNet3Plus
from nestseg.networks.vgg import Fcn, SegNet


@dataclass(frozen=True)
class Design:
    """A constructor and the arguments that the name fixes. Its other keyword arguments are the settings."""

    build: Callable[..., SegmentationNetwork]
    fixed: Mapping[str, Any] = field(default_factory=dict)


NETWORKS = {
    "ra-unet++": Design(NestedGrid, {"residual": True, "gated": True}),
    "lean-unet++": Design(partial(NestedGrid, lean=True, dropout=0.0), {"residual": True, "gated": True}),
    "seu2net": Design(partial(U2Net, attention="se"), {"small": False}),
    "seu2net-small": Design(partial(U2Net, attention="se"), {"small": True}),
    "u2net": Design(U2Net, {"small": False}),
    "u2net-small": Design(U2Net, {"small": True}),
    "unet++": Design(NestedGrid, {"residual": False, "gated": False, "dropout": 0.0}),
    "attention-unet++": Design(NestedGrid, {"residual": False, "gated": True, "dropout": 0.0}),
    "unet": Design(UNet),
    "attention-unet": Design(AttentionUNet),
    "unet3+": Design(UNet3Plus),
    "fcn": Design(Fcn),
    "segnet": Design(SegNet),
    "ddrnet23": Design(DdrNet),
    "dnlnet": Design(DnlNet),
    "gscnn": Design(Gscnn),
}


def default_settings(name: str) -> dict[str, Any]:
    """The settings that a network takes, with their published values."""
    if name not in NETWORKS:
        raise InputError(name, "no network has this name", _choices(name, NETWORKS))
    design = NETWORKS[name]
    return {
        key: parameter.default
        for key, parameter in inspect.signature(design.build).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY and key not in design.fixed
    }


def build_network(name: str, channels: int = 3, classes: int = 2, **settings: Any) -> SegmentationNetwork:
    """A network as published, but for `settings`, with fresh weights. `classes` counts the background."""
    defaults = default_settings(name)
    raise_together(
        InputError(name, f"this network has no setting {key!r}", _choices(key, defaults))
        for key in settings
        if key not in defaults
    )
    arguments = checked_settings(name, {"channels": channels, "classes": classes, **defaults, **settings})
    design = NETWORKS[name]
    if pooling := arguments.get("pooling"):
        # U²-Net's depth counts its stages, and the others' the poolings between them.
        needed = arguments["depth"] - ("u2net" in name)
        if len(pooling) < needed or any(len(factors) != arguments["dims"] for factors in pooling):
            remedy = f"Give {needed} entries of {arguments['dims']} factors each"
            raise InputError(name, "pooling does not suit this depth and these axes", remedy)
    try:
        network = design.build(**arguments, **design.fixed)
    except ValueError as error:
        raise InputError(name, str(error), "Change that setting, or leave it out") from error
    allow_single_values(network)
    return network


def _choices(given: str, options: Collection[str]) -> str:
    (nearest,) = difflib.get_close_matches(given.lower(), options, n=1, cutoff=0)
    return f"The nearest is {nearest}; choose from {', '.join(options)}"
