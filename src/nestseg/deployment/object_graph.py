"""`CentreTarget.decode` as ONNX nodes, so that other programs get objects, each of one class.

A label is an int64 image that names each set of pixels by one of them, counting from 1 through the batch.
"""

from typing import Any

from onnx import TensorProto

from nestseg.deployment.graph_builder import END, Builder
from nestseg.model.description import ModelDescription
from nestseg.model.object_targets import CORELESS_SHARE, CRUMB

MERGES, JUMPS, FLOODS = 6, 8, 4
"""Each merge at least halves the parts of a component, and each jump doubles the way that pointers go."""


class Labels:
    """Operations on the labels of images that are shaped as `like`."""

    def __init__(self, op: Builder, like: str, dims: int) -> None:
        self.op, self.dims, self.shape = op, dims, op.Shape(like)
        self.numbers = op.Range(0, op.Add(op.Size(like), 1), 1)
        self.own = op.Reshape(op.Slice(self.numbers, [1], [END]), self.shape)

    def table(self, labels: str, values: Any, reduction: str = "max") -> str:
        """For each label, the greatest or the sum of its pixels' values. The background's is 0."""
        op = self.op
        values = op.Mul(values, op.Min(labels, 1))
        flat = (op.Reshape(each, [-1]) for each in (labels, values))
        return op.ScatterElements(op.Mul(self.numbers, 0), *flat, reduction=reduction)

    def greatest_near(self, labels: str) -> str:
        """Among each pixel and those that share a side with it."""
        exact, pools = self.op.Cast(labels, to=TensorProto.DOUBLE), []
        for axis in range(self.dims):
            reach = [int(other == axis) for other in range(self.dims)]
            pools.append(
                self.op.MaxPool(exact, kernel_shape=[1 + 2 * each for each in reach], pads=reach * 2)
            )
        return self.op.integers(self.op.Max(*pools))

    def followed(self, table: str) -> str:
        for _ in range(JUMPS):
            table = self.op.Gather(table, table)
        return table

    def components(self, mask: str) -> str:
        labels = self.op.Where(mask, self.own, 0)
        for _ in range(MERGES):
            labels = self.op.Gather(self.followed(self.table(labels, self.greatest_near(labels))), labels)
        return labels

    def basins(self, heights: str) -> str:
        """The peak that each pixel climbs to."""
        op = self.op
        op.MaxPool(heights, kernel_shape=[3] * self.dims, pads=[1] * 2 * self.dims)
        op.nodes[-1].output.append(uphill := f"{op.nodes[-1].output[0]}_at")
        return op.Gather(self.followed(self.table(self.own, op.Add(uphill, 1))), self.own)

    def is_small(self, labels: str, share: float, among: str) -> str:
        """Where a label has under that share of the `usual_size` of those `among`."""
        op = self.op
        sizes = op.floats(self.table(among, 1, "add"))
        sizes = op.Concat([0.0], op.Compress(sizes, op.Greater(sizes, 0.0)), axis=0)
        ranked = op.TopK(sizes, op.Shape(sizes), largest=0)
        op.nodes[-1].output.append(f"{ranked}_at")
        weights = op.CumSum(op.Log(op.Add(ranked, 1.0)), 0)
        usual = op.Gather(
            ranked, op.ReduceSum(op.integers(op.Less(weights, op.Div(op.ReduceMax(weights), 2.0))))
        )
        return op.Less(op.floats(op.Gather(self.table(labels, 1, "add"), labels)), op.Mul(usual, share))

    def or_else(self, labels: str, others: str) -> str:
        return self.op.Where(self.op.Greater(labels, 0), labels, others)


def separated(
    op: Builder, chances: str, centres: str, count: int, model: ModelDescription, dims: int
) -> tuple[str, str]:
    """From the `chances` of a layer's `count` classes: its objects, and each foreground class's chance."""
    finish, foreground = model.finish, op.Sub(1.0, op.Slice(chances, [0], [1], [1]))
    on, inside = Labels(op, centres, dims), op.Greater(foreground, 0.5)
    cores = on.components(op.And(inside, op.Greater(centres, finish.core_threshold)))
    cores = op.Where(on.is_small(cores, CRUMB if model.has_rims else finish.speck_share, cores), 0, cores)
    pieces, basins = on.components(inside), op.Where(inside, on.basins(op.Where(inside, centres, -1.0)), 0)
    objects = on.or_else(cores, op.Gather(on.table(basins, cores), basins))
    for _ in range(FLOODS):
        objects = on.or_else(objects, op.Gather(on.table(basins, on.greatest_near(objects)), basins))
    objects = on.or_else(objects, op.Gather(on.table(pieces, cores), pieces))
    is_debris = on.is_small(pieces, 0.0 if model.has_rims else CORELESS_SHARE, objects)
    objects = on.or_else(objects, op.Where(is_debris, 0, pieces))
    interior = op.Slice(on.own, [1, 1], [-1, -1], [-2, -1])
    rim = [0] * (dims - 2) + [1, 1]
    is_on_edge = op.Gather(on.table(objects, op.Sub(on.own, op.padded(interior, rim, rim))), objects)
    objects = op.Where(
        op.And(on.is_small(objects, finish.speck_share, objects), op.Equal(is_on_edge, 0)), 0, objects
    )

    winners = op.ArgMax(op.Slice(chances, [1], [END], [1]), axis=1)
    votes = [
        op.Unsqueeze(on.table(objects, op.integers(op.Equal(winners, at)), "add"), [0])
        for at in range(count - 1)
    ]
    classes = op.Gather(
        op.ArgMax(op.Concat(*votes, axis=0), axis=0, keepdims=0, select_last_index=1), objects
    )
    classes = op.Where(op.Greater(objects, 0), classes, op.Where(inside, -1, winners))
    shares = (op.Mul(foreground, op.floats(op.Equal(classes, at))) for at in range(count - 1))
    return op.floats(op.Gather(op.CumSum(on.table(objects, 1), 0), objects)), op.Concat(*shares, axis=1)
