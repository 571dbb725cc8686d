"""What a nested grid needs from its first column."""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor, nn


class Encoder(nn.Module):
    """Maps images to a list of features, one for each row of the grid, the finest first."""

    def keep_levels(self, depth: int) -> None:
        """Drop, in place, what the rows below `depth` need."""
        raise NotImplementedError

    def load_pretrained(self, weights: Mapping[str, Tensor], modalities: int = 1) -> None:
        """Take the published weights of the whole backbone. Others raise `KeyError` or `RuntimeError`.

        The input's channels are `modalities` runs of neighbouring slices.
        """
        raise NotImplementedError

    def freeze(self, stages: int) -> None:
        """Keep the first stages of a pretrained backbone as they are. Its stem counts as one."""

    def pretrained_parameters(self) -> Iterator[nn.Parameter]:
        """Those that `load_pretrained` sets."""
        return iter(())


def for_channels(stem: Tensor, channels: int, modalities: int) -> Tensor:
    """A published first layer, for another input. Three channels pass for its red, green and blue."""
    if stem.shape[1] == channels:
        return stem
    if stem.shape[1] != (slices := channels // modalities):
        stem = stem.sum(1, keepdim=True).expand(-1, slices, -1, -1) / slices
    return for_modalities(stem, modalities)


def for_modalities(stem: Tensor, modalities: int) -> Tensor:
    """Each filter starts on one modality. On their mean, what is bright in one would hide the other."""
    is_own = torch.arange(len(stem))[:, None] % modalities == torch.arange(modalities)
    return (is_own.view(*is_own.shape, *[1] * (stem.ndim - 1)) * stem[:, None]).flatten(1, 2)
