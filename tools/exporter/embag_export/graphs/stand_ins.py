"""Runs a model with stand-ins for the modules that cannot be followed operator by operator."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..errors import ExportError
from ..modes import restoring
from ..modules import is_dynamically_quantized, modules_by_path
from ..table import Table
from ..tensors import is_torchao
from .places import current_line
from .unpacked import TableWeights, UnpackedRun


@contextmanager
def running(model: nn.Module, weights: TableWeights, *, own_quantized_tables: bool = False) -> Iterator[None]:
    """Inside, the model runs on its stored rows and in plain operators. Afterwards it is as it was."""
    with ExitStack() as stack:
        stack.enter_context(restoring(model))
        stack.enter_context(torch.jit.optimized_execution(False))  # A fused kernel would run unseen.
        stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        stack.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
        torch.backends.mha.set_fastpath_enabled(False)
        for backend in (torch.backends.mkldnn, torch.backends.cudnn):  # Each has a whole LSTM as one operator.
            stack.callback(setattr, backend, "enabled", backend.enabled)
            backend.enabled = False
        if "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        for module in list(model.modules()):
            _make_plain(module)
        modules = modules_by_path(model)
        # A module that has several names reads the table of its first.
        for stored in reversed(weights.tables):
            for table in (*stored.twins, stored):
                module = modules[table.path]
                is_own = table.has_own_forward or (table.bits and own_quantized_tables)
                if hasattr(module, "embedding_dim") and not is_own:
                    replace_forward(module, _lookup(module, table, weights.handles[stored.name]))
        stack.enter_context(UnpackedRun(model, weights))
        yield


def zero_padded_positions(model: nn.Module) -> None:
    """Inside `running`, makes each nn.TransformerEncoder do what its fast path does to padded positions."""

    def zero(_layer: nn.Module, _args: Any, kwargs: dict[str, Any], x: Tensor) -> Tensor:
        padding = kwargs.get("src_key_padding_mask")
        if padding is None or kwargs.get("src_mask") is not None or x.dim() != 3:
            return x
        is_padded = padding.bool()
        is_only_at_the_end = (is_padded[:, :-1] <= is_padded[:, 1:]).all()
        return x.masked_fill(is_padded[..., None], 0) if is_only_at_the_end else x

    for encoder in nesting_encoders(model).values():
        encoder.layers[-1].register_forward_hook(zero, with_kwargs=True)


def nesting_encoders(model: nn.Module) -> dict[str, nn.TransformerEncoder]:
    return {
        path: module
        for path, module in modules_by_path(model).items()
        if isinstance(module, nn.TransformerEncoder) and getattr(module, "use_nested_tensor", False)
    }


def replace_forward(module: nn.Module, forward: Callable[..., Any]) -> None:
    vars(module)["forward"] = forward


def _make_plain(module: Any) -> None:
    vars(module).pop("_compiled_call_impl", None)
    if "_orig_mod" in module._modules:
        replace_forward(module, module._orig_mod)
    if is_dynamically_quantized(module) and hasattr(module, "in_features"):
        replace_forward(module, partial(_float_linear, module))
    for name, parameter in module._parameters.items():
        if is_torchao(parameter):
            module._parameters[name] = parameter.dequantize()


def _float_linear(module: Any, x: Tensor) -> Tensor:
    """The layer itself rounds its input by the range of the whole batch, which would mix samples."""
    result = functional.linear(x, module.weight().dequantize(), module.bias())
    return result.relu() if type(module).__name__ == "LinearReLU" else result


def _lookup(module: Any, table: Table, handle: Tensor) -> Callable[..., Tensor]:
    thread = threading.get_ident()

    def weight() -> Tensor:
        if threading.get_ident() != thread:  # There the handle would read as zeros.
            raise ExportError(f"{current_line()}: table {table.name!r} is read in another thread, which goes unseen")
        return handle

    def embedding(input: Tensor | None = None, indices: Tensor | None = None) -> Tensor:
        return functional.embedding(indices if input is None else input, weight())

    def bag(
        input: Tensor | None = None,
        offsets: Tensor | None = None,
        per_sample_weights: Tensor | None = None,
        compressed_indices_mapping: Tensor | None = None,  # The file has it.
        indices: Tensor | None = None,
    ) -> Tensor:
        return functional.embedding_bag(
            indices if input is None else input,
            weight(),
            offsets,
            mode=table.options["pooling"],
            per_sample_weights=per_sample_weights,
            include_last_offset=module.include_last_offset,
            padding_idx=table.options.get("paddingIndex"),
        )

    return bag if "pooling" in table.options else embedding
