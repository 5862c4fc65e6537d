"""Packed sequences, whose sizes depend on the inputs.

The tracer packs every sequence at its full length and in the batch's own order, and keeps the true lengths aside. They
are applied where the sequences are padded again, and to the state of a recurrent layer.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from ...tensors import storage_of
from .registry import function, substitute
from .selections import harmless

if TYPE_CHECKING:
    from ..tracer import Tracer


@substitute("sort")
def _sort_by_length(tracer: Tracer, x: Tensor, *_: Any, **_options: Any) -> tuple[Tensor, Tensor]:
    """A batch is sorted only to be packed, and its order is restored afterwards."""
    if x.shape != (tracer.batch,) or x.is_floating_point():
        return NotImplemented
    tracer.assume("it mixes the samples of a batch, unless their order is restored")
    return tracer.retrace(lambda: (x.clone(), torch.arange(len(x), device=x.device)))


@function(torch._pack_padded_sequence)
def _pack(tracer: Tracer, x: Tensor, lengths: Tensor, batch_first: bool) -> tuple[Tensor, Tensor]:
    x = x.transpose(0, 1) if batch_first else x
    steps = torch.arange(len(x), dtype=torch.float32, device=x.device)
    # Looking the last step up makes the graph throw at a length that is out of range.
    is_present = steps[:, None] < (steps + 1).index_select(0, lengths.to(x.device) - 1)
    batch_sizes = torch.full((len(x),), x.shape[1], device="cpu")
    tracer.packed_lengths[storage_of(batch_sizes)] = (lengths, is_present)
    tracer.assume(
        "a packed sequence can go through layers, but must end in a recurrent layer's last state, or in "
        "pad_packed_sequence with the input's length as total_length",
        "pack_padded_sequence",
    )
    return harmless(x, _by_step(is_present, x)).flatten(0, 1), batch_sizes


def _by_step(is_present: Tensor, x: Tensor) -> Tensor:
    return is_present.reshape(*is_present.shape, *[1] * (x.dim() - 2))


def _lengths_of(tracer: Tracer, batch_sizes: Tensor) -> tuple[Tensor, Tensor]:
    if storage_of(batch_sizes) not in tracer.packed_lengths:
        raise tracer.refusal("it must be made by pack_padded_sequence, in forward", "a packed sequence")
    return tracer.packed_lengths[storage_of(batch_sizes)]


@function(torch._pad_packed_sequence)
def _pad(
    tracer: Tracer, data: Tensor, batch_sizes: Tensor, batch_first: bool, fill: float, total_length: int
) -> tuple[Tensor, Tensor]:
    lengths, is_present = _lengths_of(tracer, batch_sizes)
    x = data.unflatten(0, is_present.shape)
    x = torch.where(_by_step(is_present, x), x, x.new_full((), fill))
    x = torch.cat([x, x.new_full((total_length - len(x), *x.shape[1:]), fill)])
    return (x.transpose(0, 1) if batch_first else x).contiguous(), lengths.clone()


def _recurrent(layer: Callable[..., tuple[Tensor, ...]], tracer: Tracer, x: Tensor, *args: Any) -> tuple[Tensor, ...]:
    if not (isinstance(args[0], Tensor) and args[0].dtype == torch.int64):  # It is not packed.
        return layer(x, *args)
    batch_sizes, first_states, weights, has_biases, depth, _dropout, _training, is_bidirectional = args
    _, is_present = _lengths_of(tracer, batch_sizes)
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
    function(_layer)(partial(_recurrent, _layer))
