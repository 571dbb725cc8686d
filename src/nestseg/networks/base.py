"""What the training loop and the predictor may assume of every network."""

from torch import Tensor, nn


class SegmentationNetwork(nn.Module):
    """Maps (batch, channels, *grid) to logits (batch, classes, *grid), for a grid of any size.

    Evaluation mode returns one tensor. Training mode returns a list with one tensor for each supervised
    output, the prediction first.
    """

    output_weights: tuple[float, ...] = (1.0,)
    """The weight of each supervised output's loss."""

    predicts_edges = False
    """Whether the training list ends with one more tensor: a channel of edge logits."""

    def _outputs(self, *logits: Tensor) -> Tensor | list[Tensor]:
        return list(logits) if self.training else logits[0]
