"""A model as a BioImage.IO package, for programs that know nothing of nestseg."""

import hashlib
import io
import logging
import math
import re
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from bioimageio.spec import ValidationContext, save_bioimageio_package_to_stream
from bioimageio.spec.model.v0_5 import ModelDescr
from PIL import Image
from scipy import ndimage

from nestseg.deployment.graphs import Graph
from nestseg.deployment.model_card import class_names, model_card
from nestseg.deployment.package_graph import Geometry, package_graph
from nestseg.inference.onnx_engine import OnnxRuntimeEngine
from nestseg.inference.packages import WEIGHTS, exported_name
from nestseg.model.description import ModelDescription, Preprocessing
from nestseg.model.preprocessing import WINDOW_SPAN

logger = logging.getLogger(__name__)

LEAST_SIDE = {2: 128, 3: 32}
"""Of a tile within its halo, in the network's own pixels."""
TEST_IMAGES = [(is_dark, blur) for blur in (1 / 40, 1 / 16, 1 / 80) for is_dark in (False, True)]
"""They are tried until the model finds something."""


def package_content(graph: Graph, name: str, scores: Sequence[str]) -> bytes:
    """The zip file. Its pictures are synthetic, and it names no case and no path."""
    model, recipe = graph.model, graph.model.preprocessing
    outputs = {"probabilities": class_names(model)}
    if model.target.finds_objects:
        outputs["objects"] = [f"layer{at}" for at in range(len(model.target.layers))]
    proto, geometry = package_graph(graph.proto, model, list(outputs)), Geometry(graph.proto, model)
    axes, halo = _space_axes(model, geometry)
    sides = [axis["size"] if isinstance(axis["size"], int) else axis["size"]["min"] for axis in axes]
    session = OnnxRuntimeEngine(proto.SerializeToString()).session
    for is_dark, blur in TEST_IMAGES:
        image, steps, prepared = _test_image(recipe, sides, is_dark, blur)
        if ((results := session.run(None, {"image": prepared}))[0][:, 0] < 0.5).any():
            break
    if not results[-1].any():  # the standard refuses a test tensor of zeros
        logger.warning("The model finds no object in synthetic pictures, so the package gives only classes.")
        del outputs["objects"], results[-1], proto.graph.output[-1]
    weights = proto.SerializeToString()
    name = re.sub(r"[^\w+() -]", "_", f"{name} (nestseg)", flags=re.ASCII)[-64:]
    with (
        TemporaryDirectory() as folder,
        ValidationContext(root=Path(folder), perform_io_checks=False, log_warnings=False),
    ):

        def file(name: str, content: bytes) -> dict[str, str]:
            Path(folder, name).write_bytes(content)
            return {"source": name, "sha256": hashlib.sha256(content).hexdigest()}

        def tensor(
            name: str, channels: Sequence[str], axes: list[dict[str, Any]], array: np.ndarray
        ) -> dict[str, Any]:
            np.save(saved := io.BytesIO(), array)
            axes = [{"type": "batch"}, {"type": "channel", "channel_names": list(channels)}, *axes]
            return {"id": name, "axes": axes, "test_tensor": file(f"test_{name}.npy", saved.getvalue())}

        channels = recipe.channel_names or [f"channel{at}" for at in range(recipe.channels)]
        on_input = [
            axis
            | {"size": {"tensor_id": "image", "axis_id": axis["id"]}}
            | ({"halo": width} if width else {})
            for axis, width in zip(axes, halo, strict=True)
        ]
        opset = next(each.version for each in proto.opset_import if not each.domain)
        description = {
            "type": "model",
            "format_version": ModelDescr.implemented_format_version,
            "name": name,
            "description": f"Segments {', '.join(outputs['probabilities'][1:])}"[:900]
            + ". For research only.",
            "tags": ["segmentation", f"{len(axes)}d", "nestseg"],
            "documentation": file(
                "README.md", model_card(model, name, scores, "objects" in outputs).encode()
            ),
            "covers": [file("cover.png", _cover(image, results[0]))],
            "attachments": [file(exported_name(weights), graph.file_content())],
            "inputs": [tensor("image", channels, axes, image) | {"preprocessing": steps}],
            "outputs": [
                tensor(key, names, on_input, result)
                | {"data": {"range": [0, 1 if key == "probabilities" else None]}}
                for (key, names), result in zip(outputs.items(), results, strict=True)
            ],
            "weights": {"onnx": file(WEIGHTS, weights) | {"opset_version": opset}},
        }
        save_bioimageio_package_to_stream(
            ModelDescr.model_validate(description), output_stream=(zipped := io.BytesIO())
        )
    return zipped.getvalue()


def _space_axes(model: ModelDescription, geometry: Geometry) -> tuple[list[dict[str, Any]], list[int]]:
    """The input's, in the stored order, and the halo of each."""
    recipe, axes, places = model.preprocessing, [], np.argsort(geometry.stored).tolist()
    for name, at in zip("zyx"[-len(places) :], places, strict=True):
        step, is_sliced = geometry.steps[at], at < len(places) - recipe.dims
        least = 1 if is_sliced else math.ceil(LEAST_SIDE[recipe.dims] / geometry.multiple[at])
        size: object = {"min": least * step + 2 * geometry.halo[at], "step": 1 if recipe.size else step}
        if geometry.is_fixed and not is_sliced and not recipe.size:
            size = step
        scale = {"unit": "millimeter", "scale": recipe.pixel_size[at]} if recipe.pixel_size else {}
        axes.append({"type": "space", "id": name, "size": size} | scale)
    return axes, [geometry.halo[at] for at in places]


def _test_image(
    recipe: Preprocessing, sides: list[int], is_dark: bool, blur: float
) -> tuple[np.ndarray, list[dict[str, Any]], np.ndarray]:
    """Blobs in noise, the preprocessing in the standard's terms, and the blobs after that."""
    random, window = np.random.default_rng(0), recipe.windows[0]
    blobs = ndimage.gaussian_filter(random.standard_normal(sides), max(sides) * blur)
    shares = 0.2 + 0.5 * (blobs > blobs.std()) + 0.1 * random.random((recipe.channels, *sides))
    if is_dark:  # in colour, violet on pink, as in histology
        shares = 1.1 - shares * np.resize([1, 1.3, 0.8], recipe.channels).reshape(-1, *[1] * len(sides))
    spans = [(each.low, each.high) if each else (0, 255) for each in recipe.windows]
    image = np.array(
        [[low + share * (high - low) for share, (low, high) in zip(shares, spans, strict=True)]], "f4"
    )
    if len(set(recipe.windows)) > 1:
        return image, [], image
    if window:
        gain = WINDOW_SPAN / (window.high - window.low)
        line = {"gain": gain, "offset": -gain * (window.low + window.high) / 2}
        clip = {"id": "clip", "kwargs": {"min": window.low, "max": window.high}}
        scaling = [{"id": "scale_linear", "kwargs": line}] if (gain, line["offset"]) != (1, 0) else []
        return image, [clip, *scaling], image * gain + line["offset"]
    shared = ["channel"] * (recipe.channels == 3 and not recipe.volume) + list("zyx"[-len(sides) :])
    over = tuple(range(-len(shared), 0))
    prepared = (image - image.mean(over, keepdims=True)) / image.std(over, keepdims=True)
    return image, [{"id": "zero_mean_unit_variance", "kwargs": {"axes": shared}}], prepared


def _cover(image: np.ndarray, probabilities: np.ndarray) -> bytes:
    """The test image beside what the model finds in it."""
    grey, found = (
        each[len(each) // 2] if each.ndim == 3 else each for each in (image[0, 0], 1 - probabilities[0, 0])
    )
    both = np.hstack([(grey - grey.min()) / np.ptp(grey), found.clip(0, 1)])
    Image.fromarray((255 * both).astype(np.uint8)).resize((512, 256)).save(saved := io.BytesIO(), "png")
    return saved.getvalue()
