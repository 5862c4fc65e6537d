"""Any operator that only moves values: it is run on labels, which then show where each value came from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from .. import nodes
from ..dispatch import name_of, tensors_in
from ..values import MIXES, UnsupportedError, Value, by_sample, common_sample, layouts_of

if TYPE_CHECKING:
    from ..tracer import Tracer

# The positions of the arguments whose values are moved. The others must be constants.
MOVED_OPERANDS = {
    **dict.fromkeys(("flip", "roll", "repeat", "masked_select", "upsample_nearest2d"), (0,)),
    **dict.fromkeys(("index", "_unsafe_index", "index_select", "gather"), (0,)),
    **dict.fromkeys(("reflection_pad1d", "reflection_pad2d", "replication_pad1d", "replication_pad2d"), (0,)),
    **{"slice_scatter": (0, 1), "select_scatter": (0, 1), "index_put": (0, 2), "index_copy": (0, 3)},
}


def rearranged(tracer: Tracer, operands: Sequence[Tensor], move: Callable[..., Tensor]) -> Value:
    # A label is a position among the values of all operands' samples, and then a sample's number, or `batch` for any.
    batch, sources, labels = tracer.batch, [], []
    for operand in operands:
        layout, owners = tracer.layout(operand), batch
        if tracer.is_constant(operand):
            values, positions = tracer.constant_sample(operand).unique(return_inverse=True)
            source = nodes.constant(values)
        else:
            source = tracer.sample(operand)
            positions = torch.arange(source.size)
        if layout:
            positions, owners = positions.view(layout.before(operand.shape), 1, -1), torch.arange(batch)[:, None]
        start = sum(earlier.size for earlier in sources)
        labels.append(
            ((start + positions) * (batch + 1) + owners).reshape(operand.shape).to(operand.device, torch.float64)
        )
        sources.append(nodes.flatten(source))

    moved = move(*labels).long().cpu()
    if moved.numel() == 0:
        raise UnsupportedError("its result is empty")
    positions, owners = moved // (batch + 1), moved % (batch + 1)
    source = nodes.concat(sources, 0)
    for layout in layouts_of(moved.shape, batch):
        found = by_sample(owners, layout, batch).reshape(batch, -1)
        sample = common_sample(positions, layout, batch)
        if sample is not None and ((found == batch) | (found == torch.arange(batch)[:, None])).all():
            return Value(nodes.select(source, sample), layout)
    if (owners != batch).any():
        raise UnsupportedError(MIXES)
    return Value(nodes.select(source, positions))


def lower_movement(tracer: Tracer, op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Value:
    places = MOVED_OPERANDS[name_of(op)]
    if not all(map(tracer.is_constant, tensors_in([value for at, value in enumerate(args) if at not in places]))):
        raise UnsupportedError("its indices must not depend on the inputs")

    def move(*labels: Tensor) -> Tensor:
        return op(*(labels[places.index(at)] if at in places else value for at, value in enumerate(args)), **kwargs)

    return rearranged(tracer, [args[at] for at in places], move)


def _memory_of(whole: Tensor, labels: Tensor) -> Callable[[Tensor], Tensor]:
    """Lays labels out as `whole` is, and gives a way to take any view of that memory from them."""
    memory = labels.new_zeros(whole.untyped_storage().nbytes() // whole.element_size())

    def view_like(view: Tensor) -> Tensor:
        if view.dtype != whole.dtype:
            raise UnsupportedError("it reads memory as another type")
        return memory.as_strided(view.shape, view.stride(), view.storage_offset())

    view_like(whole).copy_(labels)
    return view_like


def strided_view(tracer: Tracer, whole: Tensor, view: Tensor) -> Value:
    return rearranged(tracer, [whole], lambda labels: _memory_of(whole, labels)(view))


def strided_write(tracer: Tracer, whole: Tensor, view: Tensor, values: Tensor) -> Value:
    def write(old: Tensor, new: Tensor) -> Tensor:
        view_like = _memory_of(whole, old)
        view_like(view).copy_(new)
        return view_like(whole)

    return rearranged(tracer, [whole, values], write)
