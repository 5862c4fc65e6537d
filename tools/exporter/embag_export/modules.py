"""Walks a model's modules."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn


def clean_path(path: str) -> str:
    """A module's or tensor's path without the wrappers of torch.compile."""
    return ".".join(part for part in path.split(".") if part != "_orig_mod")


def modules_by_path(model: nn.Module) -> dict[str, nn.Module]:
    """Every module by its clean path. A compiled module comes after its wrapper, and so takes its place."""
    return {clean_path(path): module for path, module in model.named_modules(remove_duplicate=False)}


def is_dynamically_quantized(module: nn.Module | None) -> bool:
    return any(".quantized.dynamic." in base.__module__ for base in type(module).__mro__)


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Puts the model in eval mode, and afterwards gives every module back its attributes and what they contained.

    In training, a parametrization may drop weights at random, or update its own state, whenever it is read.
    """
    held = (value for module in model.modules() for value in (vars(module), *vars(module).values()))
    containers = [(value, value.copy()) for value in held if type(value) in (dict, OrderedDict, list, set)]
    try:
        for module in model.modules():
            module.training = False
        yield
    finally:
        for container, contents in containers:
            container.clear()
            (container.extend if isinstance(container, list) else container.update)(contents)
