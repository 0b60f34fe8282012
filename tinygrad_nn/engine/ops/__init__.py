"""The operations. Importing a module registers its functions with NumPy."""

from . import activations, elementwise, indexing, logic, products, reductions, shapes

__all__ = ["activations", "elementwise", "indexing", "logic", "products", "reductions", "shapes"]
