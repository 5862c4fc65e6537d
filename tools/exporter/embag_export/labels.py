"""Turns a list of labels into the tensors that the file stores."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .errors import ExportError
from .hashing import Integers
from .label_index import label_index
from .limits import MAX_LABEL_BYTES, MAX_LABELS

Labels = Sequence[str | int] | NDArray[Any] | Tensor


def is_column(values: object) -> bool:
    """Whether it holds values in an order."""
    return isinstance(values, Iterable) and not isinstance(values, str | bytes | Mapping | Set)


def plain(value: Any) -> Any:
    """A scalar of NumPy or PyTorch, or an enum of strings, as Python's own."""
    if isinstance(value, np.generic | Tensor) and value.ndim == 0:
        value = value.item()
    return str.__str__(value) if isinstance(value, str) else value  # An enum's own `str` gives its name.


def label_tensors(labels: Labels, ids: int, forgotten: Tensor | None = None) -> dict[str, Tensor]:
    """The labels and their index. `forgotten` is true for each id without a label, where `labels` must have 0."""
    is_array = isinstance(labels, np.ndarray | Tensor)
    if not is_column(labels):
        raise ExportError(f"labels must be a list in the order of the ids, got {type(labels).__name__}")
    if is_array and labels.ndim != 1:
        raise ExportError(f"labels must have one axis, got the shape {list(labels.shape)}")
    if ids > MAX_LABELS:
        raise ExportError(f"it has {ids:,} ids, and at most {MAX_LABELS:,} can have labels")
    labels = labels.tolist() if is_array else list(labels)
    if len(labels) != ids:
        raise ExportError(f"expected {ids} labels, one for each id, got {len(labels)}")

    stored, starts = _encoded(labels)
    arrays = {"labels": stored}
    flags = np.zeros(ids, np.uint8)
    if forgotten is not None:
        flags = arrays["forgotten"] = forgotten.numpy().astype(np.uint8)
    arrays["index"] = label_index(stored, starts, flags)
    return {role: torch.from_numpy(array) for role, array in arrays.items()}


def _encoded(labels: list[Any]) -> tuple[NDArray[Any], Integers | None]:
    """Integers of the first type that holds them all, or else JSON and the starts of its strings."""
    kinds = set(map(type, labels))
    if not kinds <= {str, int}:
        labels = [_checked(plain(label), at) for at, label in enumerate(labels)]
        kinds = set(map(type, labels))
    if kinds == {int}:
        with suppress(OverflowError):
            return np.array(labels, np.int64), None
        if min(labels) >= 0 and max(labels) < 2**64:
            return np.array(labels, np.uint64), None
    return as_json(list(map(str, labels)) if int in kinds else labels, "labels")


def _checked(label: object, at: int) -> str | int:
    if isinstance(label, str):
        return label
    if isinstance(label, int) and not isinstance(label, bool):
        return int(label)
    raise ExportError(f"labels[{at}] must be a string or an integer, got the {type(label).__name__} {label!r}")


def as_json(strings: list[str], subject: str) -> tuple[NDArray[np.uint8], Integers]:
    """Spelled as JSON.stringify spells it, and where each string starts."""
    # JSON escapes every newline in a string, so one can mark the place of each comma.
    text = json.dumps(strings, ensure_ascii=False, separators=("\n", ":"))
    try:
        encoded = text.encode()
    except UnicodeEncodeError:
        # To JavaScript, two adjacent halves are one character. Python's escape for a lone half is JSON's too.
        paired = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
        encoded = paired.encode("utf-8", "backslashreplace")
    if len(encoded) > MAX_LABEL_BYTES:
        raise ExportError(f"its {subject} take {len(encoded):,} bytes as JSON, and the limit is {MAX_LABEL_BYTES:,}")
    data = np.frombuffer(bytearray(encoded), np.uint8)
    commas = np.flatnonzero(data == ord("\n"))
    data[commas] = ord(",")
    return data, np.concatenate([[1], commas + 1, [len(data)]])
