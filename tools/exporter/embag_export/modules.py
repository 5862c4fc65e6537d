"""Walks a model's modules."""

from __future__ import annotations

from torch import nn


def clean_path(path: str) -> str:
    """A module's or tensor's path without the wrappers of torch.compile."""
    return ".".join(part for part in path.split(".") if part != "_orig_mod")


def modules_by_path(model: nn.Module) -> dict[str, nn.Module]:
    """Every module by its clean path. A compiled module comes after its wrapper, and so takes its place."""
    return {clean_path(path): module for path, module in model.named_modules(remove_duplicate=False)}


def is_dynamically_quantized(module: nn.Module | None) -> bool:
    return any(".quantized.dynamic." in base.__module__ for base in type(module).__mro__)
