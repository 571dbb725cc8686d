from nestseg.networks.encoders.resnet import ResNet

__all__ = ["ResNet"]
