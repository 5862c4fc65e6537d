"""Random chains of operators that move the batch from axis to axis but never mix samples, so that all must export."""

import os
import random

import torch
from graph_case import Lambda
from torch import nn
from torch.nn import functional

MAX_AXES, MAX_SIZE = 5, 8
SEEDS = range(int(os.environ.get("EMBAG_FUZZ_RUNS", 100)))


def ramp(*shape):
    return (torch.arange(torch.Size(shape).numel()) + 1.0).sin().view(shape)


def along(x, axis, size):
    """A constant that varies along one of the axes of `x`."""
    return ramp(size, *[1] * (x.dim() - 1 - axis))


def on_last(x, axis, function):
    return function(x.movedim(axis, -1)).movedim(-1, axis)


def written(m, x, axis):
    copy = x.clone()
    first = copy.narrow(axis, 0, 1)
    copy.select(axis, -1).add_(1)
    return copy.mul_(2) + first


def widened(x, axis):
    return x.narrow(axis, 0, 1).expand(*x.shape[:axis], 3, *x.shape[axis + 1 :])


def one_position(m, x, axis):
    """Indices that the graph must compute, and that are the same all over a sample."""
    first = x[tuple(slice(None if at == m.batch_axis else 1) for at in range(x.dim()))]
    return (first * 0 + x.shape[axis] // 2).long().expand_as(x.narrow(axis, 0, 1))


# Each is given the model, a tensor and an axis other than the batch's, and keeps the number of axes.
STEPS = [
    written,
    lambda m, x, axis: widened(x, axis),
    lambda m, x, axis: on_last(x, axis, lambda x: x[..., x.shape[-1] // 2 :]),
    lambda m, x, axis: on_last(x, axis, lambda x: x[..., :MAX_SIZE:2]),
    lambda m, x, axis: on_last(x, axis, lambda x: functional.pad(x[..., :MAX_SIZE], (1, 1))),
    lambda m, x, axis: on_last(x, axis, lambda x: functional.linear(x, ramp(2, x.shape[-1]), ramp(2))),
    lambda m, x, axis: on_last(x, axis, lambda x: x @ ramp(x.shape[-1], 1) + 0.5),
    lambda m, x, axis: on_last(x, axis, lambda x: x @ ramp(x.shape[-1], 3) @ m.table.weight[1:].T),
    lambda m, x, axis: torch.cat([x.tanh().narrow(axis, 0, 1), x, torch.ones_like(x).narrow(axis, 0, 1)], axis),
    lambda m, x, axis: x.sum(axis, keepdim=True),
    lambda m, x, axis: x.amax(axis, keepdim=True) + along(x, axis, 3),
    lambda m, x, axis: x.softmax(axis),
    lambda m, x, axis: x.cumsum(axis).flip(axis),
    lambda m, x, axis: x * x.narrow(axis, 0, 1).sin() + x.mean(axis, keepdim=True),
    lambda m, x, axis: torch.where(along(x, axis, x.shape[axis]) > 0.85, x, x.narrow(axis, 0, 1)),
    lambda m, x, axis: x.reshape(-1).cos().view(x.shape),
    lambda m, x, axis: x + (x * 0 + 2.5).long() * (x > 1e9).logical_not(),
    lambda m, x, axis: x.gather(axis, (widened(x, axis) * 0).long()),
    lambda m, x, axis: x.gather(axis, one_position(m, x, axis)),
    lambda m, x, axis: x.scatter_add(axis, one_position(m, x, axis), x.sin()),
    lambda m, x, axis: x.topk((x.shape[axis] + 1) // 2, axis).values,
    lambda m, x, axis: on_last(x, axis, lambda x: functional.layer_norm(x + ramp(x.shape[-1]), x.shape[-1:], eps=0.1)),
    lambda m, x, axis: x.unfold(axis, min(2, x.shape[axis]), 2).sum(-1),
    lambda m, x, axis: x.repeat([1 + (at == axis and x.shape[axis] < MAX_SIZE) for at in range(x.dim())]),
]


def rearranged(choose, x, batch):
    """The tensor with other axes, and the axis of its batch."""
    axis, kind = choose.randrange(x.dim()), choose.randrange(5)
    if kind == 0:
        order = choose.sample(range(x.dim()), x.dim())
        return x.permute(order), order.index(batch)
    if kind == 1 and x.dim() < MAX_AXES:
        return torch.stack([x, x * 2][: choose.randint(1, 2)], axis), batch + (axis <= batch)
    if kind == 2 and axis != batch:
        return x.select(axis, -1), batch - (axis < batch)
    if kind == 3 and batch not in (axis, axis + 1) and axis + 1 < x.dim():
        return x.flatten(axis, axis + 1), batch - (axis < batch)
    if kind == 4 and x.dim() > 2:
        x = x.movedim(batch, 0)
        return (x @ x.mT / x.shape[-1]).tanh(), 0
    return x, batch


def program(seed):
    """A model, and the shape of its input's samples."""

    def forward(m, x):
        choose, batch = random.Random(seed), 0
        for _ in range(choose.randint(1, 6)):
            x, batch = rearranged(choose, x, batch)
            if axes := [axis for axis in range(x.dim()) if axis != batch]:
                m.batch_axis = batch
                x = choose.choice(STEPS)(m, x, choose.choice(axes))
        return x.movedim(batch, 0)

    choose = random.Random(-seed)
    return Lambda(forward, table=nn.Embedding(4, 3)), [choose.randint(1, 4) for _ in range(choose.randint(0, 3))]
