"""Layers and networks."""

from .embedding import Embedding
from .images import Conv2d, Flatten, MaxPool2d
from .layers import MLP, Dropout, Linear, Sequential
from .module import Buffer, Module, Parameter
from .normalization import BatchNorm, LayerNorm

__all__ = [
    "MLP",
    "BatchNorm",
    "Buffer",
    "Conv2d",
    "Dropout",
    "Embedding",
    "Flatten",
    "LayerNorm",
    "Linear",
    "MaxPool2d",
    "Module",
    "Parameter",
    "Sequential",
]
