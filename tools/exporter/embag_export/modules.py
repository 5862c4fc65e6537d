"""Walks a model's modules."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn


def clean_path(path: str) -> str:
    """A module's or tensor's path without the wrappers of torch.compile."""
    return ".".join(part for part in path.split(".") if part != "_orig_mod")


def modules_by_path(model: nn.Module) -> dict[str, nn.Module]:
    """Every module by its clean path. A compiled module comes after its wrapper, and so takes its place."""
    return {clean_path(path): module for path, module in model.named_modules(remove_duplicate=False)}


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """In training, a parametrization may drop weights at random, or update its own state, whenever it is read."""
    training = [module for module in model.modules() if module.training]
    try:
        for module in training:
            module.training = False
        yield
    finally:
        for module in training:
            module.training = True
