"""Writes the file, whole or not at all."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Collection
from pathlib import Path

from safetensors.torch import save_file
from torch import Tensor

from .errors import ExportError


def free_name(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name


def write_file(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    if "__metadata__" in tensors:
        raise ExportError("safetensors reserves the name '__metadata__'; rename that module or tensor")
    target = path.resolve()
    if not target.parent.is_dir() or (target.exists() and not target.is_file()):
        raise ExportError(f"path must name a file in an existing folder, got {str(path)!r}")
    with tempfile.TemporaryDirectory(prefix=".embag-", dir=target.parent) as folder:
        draft, ordinary = Path(folder, "draft"), Path(folder, "ordinary")
        save_file(tensors, draft, metadata)
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        # Keep the permissions of the file that is replaced, or take those of any new file.
        ordinary.touch()
        shutil.copymode(target if target.exists() else ordinary, draft)
        draft.replace(target)
