"""INT8 in ONNX's portable form: QuantizeLinear and DequantizeLinear around each convolution."""

from collections import defaultdict
from collections.abc import Collection, Iterable

import numpy as np
import onnx
from onnx import helper, numpy_helper

from nestseg.deployment.calibration import Activity, observe

WEIGHT_LEVELS = 63
"""Seven bits, since processors without VNNI add pairs of products in 16 bits, which eight would overflow."""
SAME_VALUES = ("Concat", "MaxPool", "Resize")
"""These only move or mix values. With one scale on both sides, they need not leave 8 bits."""


class Quantiser:
    """Calibrates once, and then quantises any choice of a graph's convolutions."""

    def __init__(self, graph: onnx.ModelProto, batches: Iterable[np.ndarray]) -> None:
        self.graph = graph
        nodes = graph.graph.node
        stored = {tensor.name for tensor in graph.graph.initializer}
        self._convolutions = {n.name: n for n in nodes if n.op_type == "Conv" and stored >= {*n.input[1:]}}
        self._writer = {name: node for node in nodes for name in node.output}
        self._readers = defaultdict(list)
        for node in nodes:
            for name in node.input if node.op_type != "Shape" else ():
                self._readers[name].append(node)
        tensors = [name for group in self._groups(self.layers) for name in group]
        self._activities = observe(graph, tensors, batches)

    @property
    def layers(self) -> list[str]:
        return list(self._convolutions)

    def quantised(self, layers: Collection[str]) -> onnx.ModelProto:
        """A copy of the graph in which these convolutions work in INT8."""
        result = onnx.ModelProto()
        result.CopyFrom(self.graph)
        edit = _Edit(result.graph)
        ranges: dict[str, tuple[float, int]] = {}
        for group in self._groups(layers):
            members = [self._activities[name] for name in group]
            ranges |= dict.fromkeys(group, _step_and_zero(members))
        rounded: dict[str, str] = {}
        for node in self.graph.graph.node:
            inputs = list(node.input)
            for index, name in enumerate(inputs):
                if name in ranges and (node.op_type != "Conv" or node.name in layers):
                    rounded[name] = inputs[index] = rounded.get(name) or edit.rounded(name, *ranges[name])
            if node.op_type == "Conv" and node.name in layers:
                source = node.input[0]
                inputs[1:] = edit.rounded_weights(node, ranges[source][0], self._activities[source].means)
            edit.keep(node, inputs)
        edit.finish()
        return result

    def _groups(self, layers: Collection[str]) -> list[list[str]]:
        """The tensors to hold in 8 bits, in groups that share a scale."""
        groups: list[set[str]] = []
        for node in map(self._convolutions.__getitem__, layers):
            for group in (self._sources(node.input[0]), *self._results(node)):
                joined = group.union(*(other for other in groups if other & group))
                groups = [*(other for other in groups if not other & group), joined]
        return [sorted(group) for group in groups]

    def _sources(self, name: str) -> set[str]:
        writer = self._writer.get(name)
        if writer is None or writer.op_type not in SAME_VALUES:
            return {name}
        inputs = writer.input if writer.op_type == "Concat" else writer.input[:1]
        return {name}.union(*map(self._sources, inputs))

    def _results(self, node: onnx.NodeProto) -> list[set[str]]:
        """Runtimes use an integer kernel where its result is rounded too. Logits and gates stay exact."""
        readers = self._readers[node.output[0]]
        if [reader.op_type for reader in readers] == ["Relu"]:
            return [{readers[0].output[0]}, *self._summed_with(readers[0].output[0])]
        if [reader.op_type for reader in readers] == ["Add"]:
            return [{node.output[0]}, *self._results(readers[0])]
        return []

    def _summed_with(self, name: str) -> list[set[str]]:
        """A sum is fused into the kernel before it, which would write floats if the other term were one."""
        readers = self._readers[name]
        if [reader.op_type for reader in readers] != ["Add"]:
            return []
        return [{term} for term in readers[0].input if term != name]


def _step_and_zero(members: list[Activity]) -> tuple[float, int]:
    reach = max(member.reach for member in members) or 1.0
    return (reach / 127, 128) if any(member.signed for member in members) else (reach / 255, 0)


class _Edit:
    """Rebuilds a graph's nodes in order."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.graph = graph
        self.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        del graph.node[:], graph.initializer[:]

    def keep(self, node: onnx.NodeProto, inputs: list[str]) -> None:
        self.graph.node.append(node)
        self.graph.node[-1].input[:] = inputs

    def rounded(self, name: str, step: float, zero: int) -> str:
        scale = self._scale(name, np.array(step, np.float32), np.array(zero, np.uint8))
        self.graph.node.append(helper.make_node("QuantizeLinear", [name, *scale], [f"{name}:q"]))
        return self._restored(name, scale)

    def rounded_weights(self, layer: onnx.NodeProto, input_step: float, input_means: np.ndarray) -> list[str]:
        """The weights with one scale for each filter, and a bias that offsets their mean rounding error."""
        weights = self.constants[layer.input[1]]
        bias = self.constants[layer.input[2]] if len(layer.input) > 2 else np.zeros(len(weights), np.float32)
        filters = weights.reshape(*weights.shape[:2], -1)
        # Kernels hold the bias in 32 bits at the product of both scales, so a dead filter's must not vanish.
        steps = np.maximum(abs(filters).max((1, 2)) / WEIGHT_LEVELS, (abs(bias) + 1e-6) / input_step / 2**29)
        whole = (filters / steps[:, None, None]).round()
        seen = input_means.reshape(-1, filters.shape[1])  # a row for each group of filters
        errors = (whole * steps[:, None, None] - filters).sum(2)
        bias = bias - (errors * seen.repeat(len(filters) // len(seen), 0)).sum(1)
        return [
            self._stored(f"{layer.name}.weight", whole.reshape(weights.shape).astype(np.int8), steps),
            self._stored(
                f"{layer.name}.bias",
                (bias / (steps * input_step)).round().astype(np.int32),
                steps * input_step,
            ),
        ]

    def finish(self) -> None:
        used = {name for node in self.graph.node for name in node.input}
        self.graph.initializer.extend(
            numpy_helper.from_array(array, name) for name, array in self.constants.items() if name in used
        )

    def _stored(self, name: str, whole: np.ndarray, steps: np.ndarray) -> str:
        self.constants[f"{name}:q"] = whole
        scale = self._scale(name, steps.astype(np.float32), np.zeros(len(steps), whole.dtype))
        return self._restored(name, scale, axis=0)

    def _scale(self, name: str, step: np.ndarray, zero: np.ndarray) -> list[str]:
        scale = {f"{name}:step": step, f"{name}:zero": zero}
        self.constants |= scale
        return list(scale)

    def _restored(self, name: str, scale: list[str], axis: int | None = None) -> str:
        node = helper.make_node("DequantizeLinear", [f"{name}:q", *scale], [f"{name}:dq"], axis=axis)
        self.graph.node.append(node)
        return node.output[0]
