"""A graph's inputs: their names and forms, and batches of any size made from the example's samples."""

import copy
import dataclasses
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from itertools import count, pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch._ops import OpOverload
from torch.nn import functional

from ..errors import ExportError, check_kind, current_line, line_of_function
from ..pytorch import BAG_OPERATORS, Interceptor, modules_by_path, name_of, named_arguments, storage_of, tensors_in
from .nodes import CODE_TYPES, Encoding

# Names


Call = tuple[Callable[..., Any], tuple[Any, ...]]


def _is_torchrec(value: object, kind: str) -> bool:
    library = sys.modules.get("torchrec.sparse.jagged_tensor")
    return library is not None and isinstance(value, getattr(library, kind))


def is_jagged(value: object) -> bool:
    return _is_torchrec(value, "KeyedJaggedTensor")


def _map_tensors(value: Any, name: str, change: Callable[[str, Any], Any]) -> Any:
    """A copy of nested containers, with each tensor changed."""

    def inner(key: object, item: Any) -> Any:
        return _map_tensors(item, f"{name}.{key}" if name else str(key), change)

    if isinstance(value, Tensor) or is_jagged(value):
        return change(name, value)
    if isinstance(value, Mapping):
        return {key: inner(key, item) for key, item in value.items()}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*map(inner, value._fields, value))
    if isinstance(value, list | tuple):
        return type(value)([inner(at, item) for at, item in enumerate(value)])
    if dataclasses.is_dataclass(value):
        value = copy.copy(value)
        for field in dataclasses.fields(value):
            object.__setattr__(value, field.name, inner(field.name, getattr(value, field.name)))
        return value
    # Anything else may be someone's data, which would be frozen into the graph.
    if value is not None and not isinstance(value, bool | str):
        raise ExportError(f"{name!r} must be a tensor, or a dict, list or tuple of tensors, got {type(value).__name__}")
    return value


def _named_tensors(value: Any) -> dict[str, Any]:
    named: dict[str, Any] = {}

    def add(name: str, tensor: Any) -> None:
        if name in named:
            raise ExportError(f"two tensors would be named {name!r}")
        named[name] = tensor

    _map_tensors(value, "", add)
    return named


class Signature:
    """Calls a module or a function with tensors by name, in the containers of the example's."""

    def __init__(self, function: Callable[..., Any], example_inputs: tuple[Any, ...]) -> None:
        check_kind("example_inputs", example_inputs, tuple, "a tuple of forward's arguments")
        is_module = isinstance(function, nn.Module)
        self._function = modules_by_path(function)[""] if is_module else function
        forward = self._function.forward if is_module else function
        self.line = line_of_function(forward)
        try:
            self._bound = inspect.signature(forward).bind(*example_inputs)
        except (TypeError, ValueError) as error:
            raise ExportError(f"example_inputs do not fit forward: {error}") from None
        self.examples = _named_tensors(self._bound.arguments)
        if not self.examples:
            raise ExportError("example_inputs must hold a tensor")

    def call(self, inputs: Mapping[str, Any]) -> dict[str, Tensor]:
        """The outputs, by name."""
        arguments = _map_tensors(self._bound.arguments, "", lambda name, _: inputs[name])
        result = self._function(*inspect.BoundArguments(self._bound.signature, arguments).args)
        if _is_torchrec(result, "KeyedTensor"):
            result = result.to_dict()
        elif isinstance(result, list | tuple):
            result = {f"output{at}": item for at, item in enumerate(result)}
        elif not (isinstance(result, Mapping) or dataclasses.is_dataclass(result)):
            result = {"output": result}
        outputs = _named_tensors(result)
        if not outputs or any(map(is_jagged, outputs.values())):
            raise ExportError("forward must return a tensor, or a dict, list or tuple of tensors")
        return outputs


# Forms


Form = dict[str, Any]


class Survey(Interceptor):
    """Watches a run on the examples, for the sizes of its tensors and for the inputs that are lists."""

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


def _form(name: str, example: Any, survey: Survey) -> Form:
    if is_jagged(example):
        if example.variable_stride_per_key():
            raise ExportError(f"every key of {name!r} must have the same number of samples")
        return {"dtype": "jagged", "keys": list(example.keys())}
    if name in survey.offsets:
        return {"dtype": "offsets", **({"includeLastOffset": True} if survey.offsets[name] else {})}
    if example.dim() == 0 or 0 in example.shape[1:]:
        raise ExportError(f"{name!r} must be a batch of samples, got the shape {list(example.shape)}")
    form = {"shape": [None, *example.shape[1:]]}
    if example.is_quantized:
        encoding = Encoding(CODE_TYPES[example.dtype], example.q_scale(), example.q_zero_point())
        return {**form, "dtype": encoding.dtype, **encoding.fields()}
    form["dtype"] = "float32" if example.is_floating_point() else "bool" if example.dtype == torch.bool else "int64"
    if divider := survey.lists.get(name):
        form["offsets" if divider in survey.offsets else "lengths"] = divider
    return form


def divider_of(form: Form) -> str | None:
    """For lists, the name of the input that divides them."""
    return form.get("offsets") or form.get("lengths")


def list_lengths(divider: Tensor, form: Form, total: int) -> Tensor:
    if form["dtype"] != "offsets":
        return divider
    return divider.diff() if form.get("includeLastOffset") else divider.diff(append=divider.new_tensor([total]))


# Batches


def copied(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """For a run that may change its inputs."""
    return {
        name: _resampled_jagged(value, value.stride()) if is_jagged(value) else value.detach().clone()
        for name, value in inputs.items()
    }


class Examples:
    """The example inputs with their forms, which are the graph's `inputs`."""

    def __init__(self, inputs: Mapping[str, Any], survey: Survey) -> None:
        self.inputs = inputs
        self.forms = {name: _form(name, example, survey) for name, example in inputs.items()}
        counts = self._sample_counts(inputs)
        if 0 in counts.values() or len(set(counts.values()) - {1}) > 1:
            raise ExportError(
                f"the first axis of each input must be the batch, but their numbers of samples are {counts}"
            )

    def _sample_counts(self, inputs: Mapping[str, Any]) -> dict[str, int]:
        def count(value: Any, form: Form) -> int:
            return value.stride() if is_jagged(value) else len(value) - form.get("includeLastOffset", False)

        return {name: count(inputs[name], form) for name, form in self.forms.items() if not divider_of(form)}

    def batch_size(self, inputs: Mapping[str, Any]) -> int:
        return max(self._sample_counts(inputs).values())

    def resampled(self, batch: int) -> dict[str, Any]:
        """A batch that repeats or skips the example's samples, and keeps their order."""
        inputs = {}
        for name, form in self.forms.items():
            example = self.inputs[name]
            if form["dtype"] == "jagged":
                inputs[name] = _resampled_jagged(example, batch)
            elif divider := divider_of(form):
                lengths = list_lengths(self.inputs[divider], self.forms[divider], len(example))
                chosen = _spread(len(lengths), batch)
                inputs[name] = _chosen_lists(example.detach(), lengths, chosen)
                if "offsets" in form:
                    bounds = functional.pad(lengths[chosen].cumsum(0), (1, 0)).to(lengths.dtype)
                    inputs[divider] = bounds if self.forms[divider].get("includeLastOffset") else bounds[:-1].clone()
            elif form["dtype"] != "offsets":
                inputs[name] = example.detach()[_spread(len(example), batch)]
        return inputs


def _spread(count: int, batch: int) -> Tensor:
    return torch.arange(batch) * count // batch


def _chosen_lists(values: Tensor, lengths: Tensor, chosen: Tensor) -> Tensor:
    lists = values[: int(lengths.sum())].split(lengths.tolist())
    return torch.cat([lists[at] for at in chosen.tolist()])


def _resampled_jagged(example: Any, batch: int) -> Any:
    keys, lengths, weights = example.keys(), example.lengths(), example.weights_or_none()
    chosen = (torch.arange(len(keys))[:, None] * example.stride() + _spread(example.stride(), batch)).flatten()
    return type(example)(
        keys=keys,
        values=_chosen_lists(example.values(), lengths, chosen),
        lengths=lengths[chosen],
        weights=None if weights is None else _chosen_lists(weights, lengths, chosen),
    )
