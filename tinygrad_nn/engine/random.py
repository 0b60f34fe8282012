"""The library's random numbers, all fixed by `seed`."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from .mode import mode
from .tensor import Array, Tensor, plain


@functools.cache
def generator() -> np.random.Generator:
    """The source of initial weights and of shuffling."""
    return np.random.default_rng()


@functools.cache
def _key() -> Tensor:
    return Tensor(np.random.default_rng().integers(2**64, dtype=np.uint64))


def seed(n: int) -> None:
    """Fix initial weights, dropout and shuffling."""
    fresh = np.random.default_rng(n)
    set_state({"key": int(fresh.integers(2**64, dtype=np.uint64)), **fresh.bit_generator.state})


def get_state() -> dict[str, Any]:
    """All that decides the numbers to come, in a form that JSON can hold."""
    return {"key": _key().item(), **generator().bit_generator.state}


def set_state(state: dict[str, Any]) -> None:
    generator().bit_generator.state = {name: state[name] for name in state if name != "key"}
    _key().assign(np.uint64(state["key"]))


def uniform(like: Tensor) -> Array:
    """Fresh float32 numbers in [0, 1), in the shape of `like`.

    Each is a hash of its position and of a key that moves on with every call. That is plain
    arithmetic, so a compiled step draws the very numbers that an eager one does.
    """
    with np.errstate(over="ignore"):
        key = plain(_key()) * 6364136223846793005 + 1442695040888963407
    _key().assign(key)
    if mode.stream:
        key = key ^ (mode.stream * 0x9E3779B97F4A7C15 % 2**63)
    bits = np.arange(like.size, dtype=np.uint32).reshape(like.shape)
    bits = np.multiply(np.add(bits, (key >> 32).astype(np.uint32)), 0x9E3779B1)
    bits = np.multiply(bits ^ (bits >> 16) ^ key.astype(np.uint32), 0x85EBCA6B)
    bits = np.multiply(bits ^ (bits >> 13), 0xC2B2AE35)
    return (bits >> 8).astype(np.float32) * 2.0**-24
