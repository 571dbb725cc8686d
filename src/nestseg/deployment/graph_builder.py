"""Writing ONNX nodes as expressions. Images are (batch, channels, *grid)."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

END = 2**62


class Builder:
    """`op.Add(x, 1.0)` appends that node and names its output. Numbers become constants."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []

    def __getattr__(self, kind: str) -> Any:
        def node(*inputs: Any, to_name: str = "", **attributes: Any) -> str:
            names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
            self.nodes.append(
                helper.make_node(kind, names, [to_name or f"package_{len(self.nodes)}"], **attributes)
            )
            return self.nodes[-1].output[0]

        return node

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        return self.Constant(
            value=numpy_helper.from_array(array.astype("f4" if array.dtype.kind == "f" else "i8"))
        )

    def grid(self, x: str) -> str:
        return self.Shape(x, start=2)

    def flipped(self, x: str, axes: list[int]) -> str:
        return self.Slice(x, [-1] * len(axes), [-END] * len(axes), axes, [-1] * len(axes)) if axes else x

    def mirrored(self, x: str, axes: list[int], before: list[int], grid: str) -> str:
        """Padded to `grid` as NumPy's "symmetric" mode does, which ONNX lacks."""
        for at, axis in enumerate(axes):
            period = self.Mul(self.Gather(self.Shape(x), axis), 2)
            places = self.Mod(self.Sub(self.Range(0, self.Gather(grid, at), 1), before[at]), period)
            x = self.Gather(x, self.Min(places, self.Sub(self.Sub(period, 1), places)), axis=axis)
        return x

    def resized(self, x: str, grid: str) -> str:
        shape = self.Concat(self.Shape(x, end=2), grid, axis=0)
        return self.Resize(x, "", "", shape, mode="linear", antialias=1, exclude_outside=1)

    def padded(self, x: str, before: Any, after: Any, mode: str = "constant") -> str:
        """Without Pad's `axes`, which ONNX Runtime's optimiser mishandles beside a Transpose."""
        return self.Pad(x, self.Concat([0, 0], before, [0, 0], after, axis=0), mode=mode)

    def floats(self, x: str) -> str:
        return self.Cast(x, to=TensorProto.FLOAT)

    def integers(self, x: str) -> str:
        return self.Cast(x, to=TensorProto.INT64)
