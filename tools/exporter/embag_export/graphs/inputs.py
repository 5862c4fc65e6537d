"""A graph's inputs: their forms, and batches of any size made from the example's samples."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..errors import ExportError
from .signature import is_jagged
from .survey import Survey

Form = dict[str, Any]
CODE_TYPES = {torch.quint8: "quint8", torch.uint8: "quint8", torch.qint8: "qint8", torch.int8: "qint8"}


def forms_of(examples: Mapping[str, Any], survey: Survey) -> dict[str, Form]:
    """The graph's `inputs`."""
    forms = {name: _form(name, example, survey) for name, example in examples.items()}
    counts = {name: _sample_count(examples[name], form) for name, form in forms.items() if not divider_of(form)}
    if 0 in counts.values() or len(set(counts.values()) - {1}) > 1:
        raise ExportError(f"the first axis of each input must be the batch, but their numbers of samples are {counts}")
    return forms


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
        return {
            **form,
            "dtype": CODE_TYPES[example.dtype],
            "scale": example.q_scale(),
            "zeroPoint": example.q_zero_point(),
        }
    form["dtype"] = "float32" if example.is_floating_point() else "bool" if example.dtype == torch.bool else "int64"
    if divider := survey.lists.get(name):
        form["offsets" if divider in survey.offsets else "lengths"] = divider
    return form


def divider_of(form: Form) -> str | None:
    """For lists, the name of the input that divides them."""
    return form.get("offsets") or form.get("lengths")


def _sample_count(value: Any, form: Form) -> int:
    return value.stride() if form["dtype"] == "jagged" else len(value) - form.get("includeLastOffset", False)


def batch_size(inputs: Mapping[str, Any], forms: Mapping[str, Form]) -> int:
    return max(_sample_count(inputs[name], form) for name, form in forms.items() if not divider_of(form))


def list_lengths(divider: Tensor, form: Form, total: int) -> Tensor:
    if form["dtype"] != "offsets":
        return divider
    return divider.diff() if form.get("includeLastOffset") else divider.diff(append=divider.new_tensor([total]))


def copied(examples: Mapping[str, Any]) -> dict[str, Any]:
    """For a run that may change its inputs."""
    return {
        name: _resampled_jagged(value, value.stride()) if is_jagged(value) else value.detach().clone()
        for name, value in examples.items()
    }


def resampled(examples: Mapping[str, Any], forms: Mapping[str, Form], batch: int) -> dict[str, Any]:
    """A batch that repeats or skips the example's samples, and keeps their order."""
    inputs = {}
    for name, form in forms.items():
        example = examples[name]
        if form["dtype"] == "jagged":
            inputs[name] = _resampled_jagged(example, batch)
        elif divider := divider_of(form):
            lengths = list_lengths(examples[divider], forms[divider], len(example))
            chosen = _spread(len(lengths), batch)
            inputs[name] = _chosen_lists(example.detach(), lengths, chosen)
            if "offsets" in form:
                bounds = functional.pad(lengths[chosen].cumsum(0), (1, 0)).to(lengths.dtype)
                inputs[divider] = bounds if forms[divider].get("includeLastOffset") else bounds[:-1].clone()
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
