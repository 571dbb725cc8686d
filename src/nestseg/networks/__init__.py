"""The networks: `nn.Module`s and nothing else."""

from nestseg.networks.base import SegmentationNetwork
from nestseg.networks.registry import NETWORKS, build_network, default_settings

__all__ = ["NETWORKS", "SegmentationNetwork", "build_network", "default_settings"]
