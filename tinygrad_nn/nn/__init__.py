"""Layers and networks."""

from .layers import MLP, Dropout, Linear, Sequential
from .module import Buffer, Module, Parameter

__all__ = ["MLP", "Buffer", "Dropout", "Linear", "Module", "Parameter", "Sequential"]
