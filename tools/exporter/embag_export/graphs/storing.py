"""Gives a graph's arrays their names in the file."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import torch
from torch import Tensor

from ..file import free_name
from ..limits import LEAST_SCALE
from ..state import plain_tensor
from ..table import Table
from ..tensors import cpu_copy, storage_of
from .nodes import Weight


class TensorStore:
    """An array that is in the state dict keeps its name there, and no array is stored twice."""

    def __init__(self, state: Mapping[str, Any], taken: Collection[str], dense_bits: int | None) -> None:
        self.tensors: dict[str, Tensor] = {}
        self.tables: list[Table] = []  # Of matrices that forward computes. They are still to be packed.
        self._state = {name: value for name, value in state.items() if isinstance(value, Tensor)}
        self._taken = {*state, *taken}
        self._dense_bits = dense_bits

    def array(self, data: Tensor, *, any_shape: bool = False) -> str:
        """With `any_shape`, the tensor of the name may hold the same values in another shape."""
        name = self._name_in_state(data, any_shape)
        return self._add(data.reshape(self._state[name].shape) if name else data, name)

    def table(self, rows: Tensor) -> str:
        name = next((table.name for table in self.tables if _same(table.rows, rows)), None)
        if name is None:
            name = free_name(f"graph.table{len(self.tables)}", self._taken)
            self.tables.append(Table(name, name, rows.shape[1], rows))
        return name

    def weight(self, weight: Weight) -> dict[str, Any]:
        name = self._name_in_state(weight.floats)
        if weight.codes is None and self._dense_bits == 8:
            weight = _quantized(weight.floats.float())
        if weight.codes is None:
            return {"data": self._add(weight.floats.half() if self._dense_bits == 16 else weight.floats, name)}
        name = self._add(weight.codes, name or self._name_in_state(weight.codes))
        scale = self._by_output(weight.scale, f"{name}.scale")
        return {"data": name, "scale": scale, "zeroPoint": self._by_output(weight.zero_point, f"{name}.zero_point")}

    def _by_output(self, values: Tensor, hint: str) -> float | str:
        first = values.flatten()[0]
        return first.item() if (values == first).all() else self._add(values, self._name_in_state(values), hint)

    def _name_in_state(self, data: Tensor, any_shape: bool = False) -> str | None:
        names = [
            name
            for name, value in self._state.items()
            if value.shape == data.shape or (any_shape and value.numel() == data.numel())
        ]
        # Of equal tensors, the one that the model really used comes first.
        for name in sorted(names, key=lambda name: storage_of(self._state[name]) != storage_of(data)):
            value = self._state[name]
            is_alike = value.is_quantized or value.dtype == data.dtype
            if is_alike and _same(plain_tensor(value).reshape(data.shape), data):
                return name
        return None

    def _add(self, data: Tensor, name: str | None, hint: str | None = None) -> str:
        if name is None or not _same(self.tensors.get(name, data), data):
            known = (known for known, tensor in self.tensors.items() if _same(tensor, data))
            name = next(known, None) or free_name(hint or f"graph.{len(self.tensors)}", {*self._taken, *self.tensors})
        self.tensors[name] = cpu_copy(data)
        return name


def _same(a: Tensor, b: Tensor) -> bool:
    return a.dtype == b.dtype and a.equal(b)


def _quantized(floats: Tensor) -> Weight:
    scale = (floats.abs().amax(dim=1) / 127).clamp(min=LEAST_SCALE)
    return Weight(floats, (floats / scale[:, None]).round().to(torch.int8), scale, torch.tensor(0))
