"""Layers and networks."""

from .classifiers import Binary, Multiclass
from .embedding import Embedding
from .heads import Head, MaskedFeature, MultiLabel, Regression
from .images import Conv2d, Flatten, MaxPool2d
from .layers import MLP, Dropout, Linear, Sequential, Standardize
from .module import Buffer, Module, Parameter
from .multitask import MultiTaskNet
from .normalization import BatchNorm, LayerNorm
from .weighting import GradientWeighting, PCGrad, Uncertainty, Weighting

__all__ = [
    "MLP",
    "BatchNorm",
    "Binary",
    "Buffer",
    "Conv2d",
    "Dropout",
    "Embedding",
    "Flatten",
    "GradientWeighting",
    "Head",
    "LayerNorm",
    "Linear",
    "MaskedFeature",
    "MaxPool2d",
    "Module",
    "MultiLabel",
    "MultiTaskNet",
    "Multiclass",
    "PCGrad",
    "Parameter",
    "Regression",
    "Sequential",
    "Standardize",
    "Uncertainty",
    "Weighting",
]
