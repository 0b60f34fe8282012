"""A model, and perhaps its optimiser, as one safetensors file. docs/saving.md gives the format."""

from __future__ import annotations

import json
import os
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from ..nn import Module
from ..optim import Optimizer
from .state import State, capture, restore

FORMAT, VERSION = "tinygrad_nn", 1


def save(path: str | os.PathLike[str], model: Module, optimizer: Optimizer | None = None) -> None:
    """Write the model's weights, class labels and scales. The file appears whole or not at all.

    With an optimiser, its state and the random state are kept too, so that a run can resume.
    """
    from safetensors.numpy import save as serialize

    _check_arguments("save", path, model)
    arrays, facts = capture(model, optimizer)
    text = {name: array.tolist() for name, array in arrays.items() if array.dtype.kind == "U"}
    numbers = {k: np.asarray(v, order="C") for k, v in arrays.items() if k not in text}
    metadata = {"format": FORMAT, "version": str(VERSION), "text": json.dumps(text)}
    content = serialize(numbers, metadata | {"training": json.dumps(facts)})

    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: its folder does not exist.")
    draft = target.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        with draft.open("xb") as file:
            if target.is_file():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str], model: Module, optimizer: Optimizer | None = None) -> Any:
    """Read a file of `save` into a model built like the saved one, and return that model.

    If the file is damaged or does not fit, nothing changes. Loading never runs code.
    """
    _check_arguments("load", path, model)
    restore(_read(path), model, optimizer)
    return model


def _read(path: str | os.PathLike[str]) -> State:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != FORMAT:
                raise ValueError(f"{path} is a safetensors file, but tn.save did not write it.")
            if (version := metadata.get("version")) != str(VERSION):
                raise ValueError(
                    f"{path} has format version {version}, but this tinygrad_nn reads version "
                    f"{VERSION}. Upgrade tinygrad_nn to read a newer file."
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        arrays |= {name: np.array(text) for name, text in json.loads(metadata["text"]).items()}
        return arrays, json.loads(metadata["training"])
    except (SafetensorError, KeyError, json.JSONDecodeError) as error:
        raise ValueError(
            f"{path} is truncated or damaged, or tn.save did not write it ({error})."
        ) from None


def _check_arguments(name: str, path: Any, model: Any) -> None:
    if not isinstance(path, str | os.PathLike) or not isinstance(model, Module):
        raise TypeError(f"The path comes first, then a module: tn.{name}('net.safetensors', net).")
    if Path(path).is_dir():
        raise IsADirectoryError(f"Cannot {name} {path}: it is a folder. Name a file in it.")
