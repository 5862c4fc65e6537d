"""Runs a model in eval mode, and gives it back as it was."""

from __future__ import annotations

import inspect
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode

from .graphs.dispatch import written_by
from .graphs.places import failing_as
from .tensors import storage_of


@contextmanager
def restoring(model: nn.Module) -> Iterator[None]:
    """Afterwards gives every module back its attributes, and what they contained."""
    held = (value for module in model.modules() for value in (vars(module), *vars(module).values()))
    containers = [(value, value.copy()) for value in held if type(value) in (dict, OrderedDict, list, set)]
    try:
        yield
    finally:
        for container, contents in containers:
            container.clear()
            (container.extend if isinstance(container, list) else container.update)(contents)


class _Journal(TorchDispatchMode):
    """Keeps what each write in place destroys."""

    def __init__(self) -> None:
        super().__init__()
        self.overwritten: list[tuple[Tensor, Tensor]] = []

    def __torch_dispatch__(self, op: OpOverload, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.overwritten += [(tensor.detach(), tensor.clone()) for tensor in written_by(op, args, kwargs or {})]
        return op(*args, **kwargs or {})


def _has_modes(module: nn.Module) -> bool:
    """torch.export gives its modules a `train` that raises, and some people give that name to their training loop."""
    if isinstance(module, torch.fx.GraphModule):
        return False
    try:
        inspect.signature(module.train).bind(False)
    except TypeError:
        return False
    return True


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """A model may override `train` to change more than its flags: to merge an adapter into a weight, say.

    Its own `train` then undoes that, but for rounding. So its tensors also get back their bits.
    """
    modes = {module: module.training for module in model.modules()}
    tensors = [tensor for tensor in (*model.parameters(), *model.buffers()) if type(tensor) in (Tensor, nn.Parameter)]
    memories, journal = [tensor.data for tensor in tensors], _Journal()
    with restoring(model):
        for module in modes:
            if not _has_modes(module):
                vars(module).update(train=partial(nn.Module.train, module), eval=partial(nn.Module.eval, module))
        try:
            if any(modes.values()):
                with failing_as("the model's eval() fails"), journal:
                    model.eval()
            yield
        finally:
            with journal:
                for module, was_training in modes.items():
                    if module.training != was_training:
                        module.train(was_training)
            for tensor, values in reversed(journal.overwritten):
                tensor.copy_(values)
            for tensor, memory in zip(tensors, memories, strict=True):
                if storage_of(tensor) != storage_of(memory):
                    tensor.data = memory


def evaluating_owner(function: Callable[..., Any], model: nn.Module) -> AbstractContextManager[None]:
    """A module that is wrapped around the model, or a method of one, has a mode of its own."""
    owner = getattr(function, "__self__", function)
    is_outside = isinstance(owner, nn.Module) and owner not in model.modules()
    return evaluating(owner) if is_outside else nullcontext()
