"""Derivations. symbols.py runs the rules, algebra.py tidies the result, notation.py writes it."""

from .explanation import Explanation, explain

__all__ = ["Explanation", "explain"]
