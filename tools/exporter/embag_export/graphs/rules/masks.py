"""Sizes that depend on the inputs: `x[mask]` and packed sequences. A graph keeps the full size, and a mask.

It computes on all the values of `x[mask]`, chosen or not. That is right if the results only go back to where they came
from, as in `out[mask] = f(x[mask])`, or are pooled by a bag. Until then they are marked, and no output may have a mark.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ...errors import UnsupportedError
from ...pytorch import BAG_OPERATORS, aten, storage_of
from .. import nodes
from ..trace import READS, BatchDim, Selection, Trace
from .indexing import bag_options
from .registry import substitute, torch_function

_UNPLACED = f"{READS}: what a mask chooses can only be written back through that mask, or pooled by an EmbeddingBag"


def _lone_mask(trace: Trace, indices: Sequence[Tensor | None]) -> tuple[int, Tensor | None]:
    """The first indexed axis, and the mask if the indices are just one mask."""
    (dim, index), *others = [(dim, index) for dim, index in enumerate(indices) if index is not None]
    return dim, index if not others and index.dtype == torch.bool else None


def _aligned(mask: Tensor, dim: int, x: Tensor) -> Tensor:
    """A mask of the axes from `dim` on, shaped to broadcast against `x`."""
    return mask.reshape(*mask.shape, *[1] * (x.dim() - dim - mask.dim()))


def _matches_once(trace: Trace, dim: int, mask: Tensor) -> bool:
    """Whether the mask is like `arange(length) == last[:, None]`, which holds at most once in a sample."""
    node = nodes.unreshaped(trace.sample(mask))
    has_row_per_sample = dim == 0 and mask.dim() == 2 and trace.bdim(mask) == BatchDim(0)
    if not (has_row_per_sample and node.op == "equal"):
        return False
    one, many = sorted(node.inputs, key=lambda operand: operand.size)
    return one.size == 1 and many.op == "constant" and len(many.fields["data"].unique()) == mask.shape[1] > 1


def _ones_outside(x: Tensor, mask: Tensor) -> Tensor:
    """Replaces what the mask does not choose, which may be out of range, by 1: a valid id, length and divisor."""
    return torch.where(mask, x, x.new_ones(()))


def _select(trace: Trace, x: Tensor, mask: Tensor, spread: Tensor, axes: range) -> Tensor:
    """`spread` is the mask, shaped to broadcast against `x`."""
    chosen = trace.retrace(lambda: _ones_outside(x, spread).flatten(axes.start, axes.stop - 1))
    if trace.selecting == "none":
        return chosen.narrow(axes.start, 0, 0).clone()
    selection = Selection(mask, trace.value(mask).node, chosen.shape[axes.start], trace.refusal(_UNPLACED))
    trace.selections.append(selection)
    trace.marks(chosen).add(selection)
    trace.assume(_UNPLACED)
    return chosen


def _chosen_by(trace: Trace, mask: nodes.Node) -> set[Selection]:
    """A model may compute the same mask more than once."""
    return {selection for selection in trace.selections if nodes.same(selection.node, mask)}


@substitute("index")
def _index(trace: Trace, x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    dim, mask = _lone_mask(trace, indices)
    if mask is None or not trace.is_traced(mask):
        return NotImplemented
    if _matches_once(trace, dim, mask):
        return trace.retrace(_take_only_match, x, mask)
    return _select(trace, x, mask, trace.retrace(_aligned, mask, dim, x), range(dim, dim + mask.dim()))


def _take_only_match(x: Tensor, mask: Tensor) -> Tensor:
    """A sample with no match gets the index -1, at which the graph throws."""
    place = (mask * torch.arange(1, mask.shape[1] + 1, device=x.device)).sum(1, keepdim=True) - 1
    return x.gather(1, _aligned(place, 0, x).expand(-1, 1, *x.shape[2:])).squeeze(1)


@substitute("masked_select")
def _masked_select(trace: Trace, x: Tensor, mask: Tensor) -> Tensor:
    if not trace.is_traced(mask):
        return NotImplemented
    shape = torch.broadcast_shapes(x.shape, mask.shape)
    return _select(trace, trace.retrace(x.expand, shape), mask, mask, range(len(shape)))


@substitute("index_put")
def _index_put(
    trace: Trace, x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Tensor:
    dim, mask = _lone_mask(trace, indices)
    if mask is None or not (trace.is_traced(mask) or values.numel() == 1):
        return NotImplemented
    if values.numel() == 0:
        return trace.retrace(x.clone)
    before, after = x.shape[:dim], x.shape[dim + mask.dim() :]
    has_one_match = values.numel() > 1 and _matches_once(trace, dim, mask)

    def placed() -> Tensor:
        if values.dim() <= len(after) or values.numel() == 1:
            new = values.reshape(()) if values.numel() == 1 else values
        elif has_one_match:
            new = values[:, None]
        else:
            new = values.expand(*before, mask.numel(), *after).unflatten(dim, mask.shape)
        where = _aligned(mask if trace.selecting == "all" else torch.zeros_like(mask), dim, x)
        return torch.where(where, x + new if accumulate else new, x)

    result = trace.retrace(placed)
    if trace.is_traced(mask):
        trace.marks(result).difference_update(_chosen_by(trace, trace.value(mask).node) - trace.marks(x))
    return result


@substitute("index_put_")
def _index_put_in_place(trace: Trace, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    result = _index_put(trace, x, *args, **kwargs)
    return result if result is NotImplemented else trace.retrace(x.copy_, result)


@substitute("embedding")
def _embedding(trace: Trace, weight: Tensor, ids: Tensor, *_: Any) -> Tensor:
    """Ids that are computed from what was not chosen may be out of range again, as in `table(ids[ids >= n] - n)`."""
    selections = trace.selections_in(ids)
    masks = [selection.mask for selection in selections if selection.mask.numel() == selection.size == len(ids)]
    if not masks or trace.is_lowering(aten.embedding.default):
        return NotImplemented
    return trace.retrace(lambda: torch.embedding(weight, ids * _aligned(masks[-1].flatten(), 0, ids)))


@substitute(*BAG_OPERATORS)
def _bag(trace: Trace, weight: Tensor, ids: Tensor, offsets: Tensor, *options: Any) -> tuple[Tensor, ...]:
    """For `bag(ids[mask], offsets)`, in which each sample's chosen ids are one bag."""
    selections = trace.selections_in(ids)
    if not (selections and trace.is_traced(offsets)):
        return NotImplemented
    mask, (mode, id_weights, padding) = selections[0].mask, bag_options(*options)
    counts = mask.sum(-1).flatten()
    if mask.dim() < 2 or mask.numel() != len(ids) or not offsets[: len(counts)].equal(counts.cumsum(0) - counts):
        raise UnsupportedError("its ids are chosen by a mask, so its offsets must count them along its last axis")

    def pooled() -> Tensor:
        rows = ids.view(len(counts), -1)
        is_kept = mask.reshape(rows.shape) if padding < 0 else mask.reshape(rows.shape) & (rows != padding)
        if mode == "max":
            greatest = functional.embedding(rows, weight).masked_fill(~is_kept[..., None], -torch.inf).amax(1)
            return torch.where(is_kept.any(1, keepdim=True), greatest, 0)
        shares = is_kept.to(weight.dtype) if id_weights is None else torch.where(is_kept, id_weights.view_as(rows), 0)
        options = {"mode": "sum", "per_sample_weights": shares, "padding_idx": None if padding < 0 else padding}
        total = functional.embedding_bag(rows, weight, **options)
        return total / shares.sum(1, keepdim=True).clamp(min=1) if mode == "mean" else total

    result = trace.retrace(pooled)
    trace.marks(result).difference_update(_chosen_by(trace, selections[0].node))
    return result, *[offsets.new_zeros(0)] * 3  # The others are for the backward pass.


# Packed sequences
#
# The tracer packs every sequence at its full length and in the batch's own order, and keeps the true lengths aside.
# They are applied where the sequences are padded again, and to the state of a recurrent layer.


@substitute("sort")
def _sort_by_length(trace: Trace, x: Tensor, *_: Any, **_options: Any) -> tuple[Tensor, Tensor]:
    """A batch is sorted only to be packed, and its order is restored afterwards."""
    if x.shape != (trace.batch,) or x.is_floating_point():
        return NotImplemented
    trace.assume("it mixes the samples of a batch, unless their order is restored")
    return trace.retrace(lambda: (x.clone(), torch.arange(len(x), device=x.device)))


@torch_function(torch._pack_padded_sequence)
def _pack(trace: Trace, x: Tensor, lengths: Tensor, batch_first: bool) -> tuple[Tensor, Tensor]:
    x = x.transpose(0, 1) if batch_first else x
    steps = torch.arange(len(x), dtype=torch.float32, device=x.device)
    # Looking the last step up makes the graph throw at a length that is out of range.
    is_present = steps[:, None] < (steps + 1).index_select(0, lengths.to(x.device) - 1)
    batch_sizes = torch.full((len(x),), x.shape[1], device="cpu")
    trace.packed_lengths[storage_of(batch_sizes)] = (lengths, is_present)
    trace.assume(
        "a packed sequence can go through layers, but must end in a recurrent layer's last state, or in "
        "pad_packed_sequence with the input's length as total_length",
        "pack_padded_sequence",
    )
    return _ones_outside(x, _aligned(is_present, 0, x)).flatten(0, 1), batch_sizes


def _lengths_of(trace: Trace, batch_sizes: Tensor) -> tuple[Tensor, Tensor]:
    if storage_of(batch_sizes) not in trace.packed_lengths:
        raise trace.refusal("it must be made by pack_padded_sequence, in forward", "a packed sequence")
    return trace.packed_lengths[storage_of(batch_sizes)]


@torch_function(torch._pad_packed_sequence)
def _pad(
    trace: Trace, data: Tensor, batch_sizes: Tensor, batch_first: bool, fill: float, total_length: int
) -> tuple[Tensor, Tensor]:
    lengths, is_present = _lengths_of(trace, batch_sizes)
    x = data.unflatten(0, is_present.shape)
    x = torch.where(_aligned(is_present, 0, x), x, x.new_full((), fill))
    x = torch.cat([x, x.new_full((total_length - len(x), *x.shape[1:]), fill)])
    return (x.transpose(0, 1) if batch_first else x).contiguous(), lengths.clone()


def _recurrent(layer: Callable[..., tuple[Tensor, ...]], trace: Trace, x: Tensor, *args: Any) -> tuple[Tensor, ...]:
    if not (isinstance(args[0], Tensor) and args[0].dtype == torch.int64):  # It is not packed.
        return layer(x, *args)
    batch_sizes, first_states, weights, has_biases, depth, _dropout, _training, is_bidirectional = args
    _, is_present = _lengths_of(trace, batch_sizes)
    first_states = [first_states] if isinstance(first_states, Tensor) else first_states
    directions = 1 + is_bidirectional
    share = len(weights) // (depth * directions)

    def run(x: Tensor, at: int) -> tuple[Tensor, Sequence[Tensor]]:
        """One direction of one layer, a step at a time. A sample's state stands still where the sample is absent."""
        states, outputs = [state[at : at + 1] for state in first_states], {}
        options = (weights[at * share : (at + 1) * share], has_biases, 1, 0.0, False, False, False)
        for step in range(len(x))[:: -1 if at % directions else 1]:
            _, *new = layer(x[step : step + 1], states if len(states) > 1 else states[0], *options)
            states = [torch.where(is_present[step, :, None], *pair) for pair in zip(new, states, strict=True)]
            outputs[step] = states[0]
        return torch.cat([outputs[step] for step in sorted(outputs)]), states

    x, last_states = x.unflatten(0, is_present.shape), []
    for level in range(depth):
        outputs, states = zip(*(run(x, level * directions + way) for way in range(directions)), strict=True)
        x, last_states = torch.cat(outputs, -1), [*last_states, *states]
    return x.flatten(0, 1), *map(torch.cat, zip(*last_states, strict=True))


for _layer in (torch.rnn_tanh, torch.rnn_relu, torch.gru, torch.lstm):
    torch_function(_layer)(partial(_recurrent, _layer))
