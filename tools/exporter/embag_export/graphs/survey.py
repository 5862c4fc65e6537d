"""A first run of the model, which finds the sizes that it uses and the inputs that are lists."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import count, pairwise
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from ..errors import ExportError
from ..tensors import storage_of
from .dispatch import BAG_OPERATORS, Interceptor, name_of, named_arguments, tensors_in
from .places import current_line


class Survey(Interceptor):
    def __init__(self, inputs: Mapping[str, Any]) -> None:
        super().__init__()
        self.offsets: dict[str, bool] = {}  # Whether each input of offsets includes the last one.
        self.lists: dict[str, str] = {}  # For each input of lists, the input that has their offsets or lengths.
        self.most_values = 0  # In any tensor that depends on an input.
        self._inputs = {name: value for name, value in inputs.items() if isinstance(value, Tensor)}
        self._origins = {storage_of(tensor): {name} for name, tensor in self._inputs.items()}
        self._sizes = {size for tensor in self._inputs.values() for size in tensor.shape}

    def intercept(self, op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if name_of(op) in BAG_OPERATORS:
            self._note_lists(named_arguments(op, args, kwargs))
        origins = set() if name_of(op).startswith("new_") else self._origins_of(args, kwargs)
        result = op(*args, **kwargs)
        self._origins |= {storage_of(tensor): origins for tensor in tensors_in(result)}
        self._sizes.update(size for tensor in tensors_in(args, result) for size in tensor.shape)
        if origins:
            self.most_values = max([self.most_values, *map(torch.numel, tensors_in(result))])
        return result

    def _origins_of(self, *values: Any) -> set[str]:
        return set().union(*(self._origins.get(storage_of(tensor), ()) for tensor in tensors_in(values)))

    def _note_lists(self, bag: dict[str, Any]) -> None:
        """However forward computes the offsets, their values show which input they follow, and how."""
        lists, total = self._origins_of(bag["indices"], bag.get("per_sample_weights")), len(bag["indices"])
        bounds = bag["offsets"].tolist() + ([] if bag.get("include_last_offset") else [total])
        if any(self._inputs[name].dim() > 1 for name in lists):
            return
        for name in self._origins_of(bag["offsets"]) - lists:
            given = self._inputs[name].tolist()
            if given in (bounds, bounds[:-1]):
                self.offsets[name] = given == bounds
            elif given != [end - start for start, end in pairwise(bounds)]:
                raise ExportError(
                    f"{current_line()}: an EmbeddingBag's offsets are computed from {name!r}, which must then hold "
                    "the bags' offsets or their lengths"
                )
            self.lists |= dict.fromkeys(lists, name)

    def batch_sizes(self) -> Iterator[int]:
        """Primes that divide none of the sizes seen."""
        primes = (size for size in count(7) if all(size % factor for factor in range(2, size)))
        return (prime for prime in primes if all(size % prime for size in self._sizes if size))
