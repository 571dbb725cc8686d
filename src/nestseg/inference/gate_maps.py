"""What each attention gate lets through, on a scan's own grid."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from scipy import ndimage

from nestseg.inference.engine import Engine
from nestseg.inference.frames import frames, goes_frame_by_frame
from nestseg.inference.predictor import on_scan_grid
from nestseg.inference.sliding_window import logit_planes
from nestseg.model.description import OWN, ModelDescription
from nestseg.model.inputs import check_kind
from nestseg.model.preprocessing import orient_back, working_image
from nestseg.model.run_folder import RunFolder
from nestseg.scans import Scan

# A gate's path among PyTorch's modules, which an exported graph keeps with slashes in its nodes' names.
NESTED_GATE = re.compile(r"rows\.(\d+)\.(\d+)[./]gates\.(\d+)")
UNET_GATE = re.compile(r"steps\.(\d+)[./]gate\b")

Openers = dict[str, Callable[[], Engine]]
"""From a gate's path to what makes an engine whose one output is that gate's map."""


@dataclass(frozen=True, eq=False)
class Gates:
    model: ModelDescription
    titles: list[str]
    openers: list[Callable[[], Engine]]
    absence: str | None
    """Why there are no maps to show."""

    def map(self, scan: Scan, gate: int) -> np.ndarray:
        """The share that passes the gate, as 0…255. It is tiled and blended as the logits are."""
        coarse = self.openers[gate]()
        if goes_frame_by_frame(scan, self.model):
            return scan.joined([self._map(frame, coarse) for frame in frames(scan)])
        return self._map(scan, coarse)

    def _map(self, scan: Scan, coarse: Engine) -> np.ndarray:
        model = self.model

        def engine(images: np.ndarray) -> np.ndarray:
            shares = coarse(images)[:, 0]
            factors = np.divide(images.shape[2:], shares.shape[1:])
            enlarged = [
                ndimage.zoom(each, factors, order=1, mode="nearest", grid_mode=True) for each in shares
            ]
            return np.stack(enlarged)[:, None].repeat(model.outputs, 1)

        check_kind(scan, model.preprocessing)
        image = working_image(scan, model.preprocessing)
        working = (plane[:1] for plane in logit_planes(image, engine, model))
        planes = on_scan_grid(working, image.shape[1], scan, model)
        shares = np.stack([(255 * plane[0]).round().astype(np.uint8) for plane in planes])
        return orient_back(shares, scan, model.preprocessing)


def open_gates(source: Path, model: ModelDescription) -> Gates:
    """The gates of a run folder or an exported file, the finest first."""
    if source.is_dir() and model.network == OWN:
        return Gates(model, [], [], "Maps of attention gates are not shown for a network of your own.")
    if source.suffix.lower() in (".zip", ".yaml") and source.is_file():
        return Gates(model, [], [], "Maps of attention gates are not shown for a BioImage.IO package.")
    if not source.is_dir() and not find_spec("onnx"):
        return Gates(model, [], [], 'Maps of attention gates need the train extra: pip install ".[train]".')
    openers = _in_run(source) if source.is_dir() else _in_exported(source)
    # The folds of an ensemble have like gates, and one fold's are shown.
    found = sorted({title: path for path in sorted(openers) if (title := _title(path))}.items())
    absence = None if found else f"This network, {model.network}, has no attention gates to show."
    return Gates(model, [title for title, _ in found], [openers[path] for _, path in found], absence)


def _title(path: str) -> str | None:
    if match := NESTED_GATE.search(path):
        row, node, skip = map(int, match.groups())
        return f"X({row},{skip}) → X({row},{node + 1})"
    match = UNET_GATE.search(path)
    return f"level {int(match[1]) + 1}" if match else None


def _in_run(folder: Path) -> Openers:
    from torch import nn

    from nestseg.inference.torch_engine import TorchEngine, load_network
    from nestseg.networks.device import Device

    device = Device.select()
    network = device.place(load_network(RunFolder(folder))[0])

    def shares(attention: nn.Module, images: np.ndarray) -> np.ndarray:
        seen = []
        with attention.register_forward_hook(lambda _, inputs, output: seen.append(output)):
            TorchEngine(network, device)(images)
        return seen[0].float().cpu().numpy()

    parts = network.named_modules()
    return {path: partial(partial, shares, part) for path, part in parts if path.endswith(".attention")}


def _in_exported(file: Path) -> Openers:
    import onnx

    from nestseg.inference.onnx_engine import OnnxRuntimeEngine

    graph = onnx.load_from_string(file.read_bytes())

    def engine_for(tensor: str) -> Engine:
        del graph.graph.output[:]
        graph.graph.output.add(name=tensor)
        return OnnxRuntimeEngine(graph.SerializeToString())

    return {n.name: partial(engine_for, n.output[0]) for n in graph.graph.node if n.op_type == "Sigmoid"}
