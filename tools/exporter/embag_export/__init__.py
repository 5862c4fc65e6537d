"""Writes a PyTorch model as an embag file: `export(model, "model.safetensors", bits=4)`."""

from .errors import ExportError
from .exporting import export

__all__ = ["ExportError", "export"]
