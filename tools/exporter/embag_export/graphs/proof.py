"""Refuses a graph whose outputs are not the model's, and says why they are not."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import ExportError, failing_as
from .inputs import Examples, Signature, copied
from .running import TableWeights, nesting_encoders, running, zero_padded_positions

Inputs = Mapping[str, Any]
Change = Callable[[Tensor], Tensor]

# Each is a fraction of an output's largest value.
FLOAT_RTOL = 1e-3
INT8_RTOL = 0.05
DENSE_BITS_RTOL = {16: 0.01, 8: 0.1}
# An absolute tolerance, for what rounding leaves of terms that cancel.
FLOAT_ATOL = 1e-6

_NOT_REPEATABLE = "forward depends on earlier calls or on random numbers, or it magnifies rounding"
_BATCH_SIZE = "forward depends on the size of the batch"
_UNSEEN = "forward reads its inputs unseen, such as in another thread or in TorchScript, or it magnifies rounding"


def needs_any_batch(batch: int) -> str:
    return f"the first axis of each input must be a batch of any size, but the model fails at a batch of {batch}"


@dataclass
class Proof:
    weights: TableWeights
    signature: Signature
    examples: Examples
    run_graph: Callable[[Inputs], Sequence[Tensor]]
    tolerance: tuple[float, float]
    assumptions: Sequence[ExportError] = ()  # What the tracer took on trust, as the errors to give if it was wrong.
    _least_bounds: Sequence[float] = ()

    def check_examples(self, batches: Iterable[int], cause: str | None = None) -> None:
        """The first batch is of the size that was traced, so a fault there has nothing to do with sizes."""
        traced, *others = map(self.examples.resampled, batches)
        for inputs in (traced, self.examples.inputs, *others):
            batch = self.examples.batch_size(inputs)
            with failing_as(needs_any_batch(batch)):
                expected = self._run_model(inputs)
            with failing_as(f"the graph fails at a batch of {batch}"):
                actual = self.run_graph(inputs)
            self._compare(inputs, expected, actual, cause or (_NOT_REPEATABLE if inputs is traced else _BATCH_SIZE))

    def check_batch(self, batch: int) -> None:
        """The model may fail at this size: many squeeze a batch of one away."""
        self._check_if_accepted(self.examples.resampled(batch), _BATCH_SIZE)

    def check_other_values(self, batch: int) -> None:
        inputs, forms = self.examples.resampled(batch), self.examples.forms
        dividers = {form.get("lengths") for form in forms.values()}
        names = [name for name, form in forms.items() if form["dtype"] in ("float32", "int64", "bool")]
        for change in _changes(table.options.get("paddingIndex", 0) for table in self.weights.tables):
            self._check_changed(inputs, [name for name in names if name not in dividers], change)

    def _check_changed(self, inputs: Inputs, names: Sequence[str], change: Change) -> None:
        """Changes all these inputs. If the model refuses that, it tries each half of them."""
        changed = {name: _changed(inputs[name], change) for name in names}
        if all(tensor.equal(inputs[name]) for name, tensor in changed.items()):
            return
        if not self._check_if_accepted({**inputs, **changed}, _UNSEEN) and len(names) > 1:
            self._check_changed(inputs, names[: len(names) // 2], change)
            self._check_changed(inputs, names[len(names) // 2 :], change)

    def _check_if_accepted(self, inputs: Inputs, cause: str) -> bool:
        try:
            # The graph goes first, since on a GPU an id out of range is the end of the process.
            actual, expected = self.run_graph(inputs), self._run_model(inputs)
        except Exception:
            return False
        # NaN shows that other values have left the model's domain, where right graphs may differ.
        if cause == _UNSEEN and any(_floats(output).isnan().any() for output in expected.values()):
            return False
        self._compare(inputs, expected, actual, cause)
        return True

    def _run_model(self, inputs: Inputs, *, zeroes_padding: bool = False) -> dict[str, Tensor]:
        given = copied(inputs)
        with running(self.weights, own_quantized_tables=True):
            if zeroes_padding:
                zero_padded_positions(self.weights.model)
            # An output may be a view of a table, which only an operator unpacks.
            return {name: output.clone() for name, output in self.signature.call(given).items()}

    def _compare(self, inputs: Inputs, expected: Mapping[str, Tensor], actual: Sequence[Tensor], cause: str) -> None:
        line, batch = self.signature.line, self.examples.batch_size(inputs)
        # The outputs for a few samples may all be near zero, so those for the example set the least bounds.
        self._least_bounds = self._least_bounds or bounds_for(expected, *self.tolerance)
        bounds = list(map(max, bounds_for(expected, *self.tolerance), self._least_bounds))
        if fault := disagreement(expected, actual, bounds):
            if self.assumptions:
                cause = "\n- ".join(["the cause is one of these:", *map(str, self.assumptions), cause])
            raise ExportError(f"{line}: the graph disagrees with the model at a batch of {batch}: {fault}; {cause}")
        encoders = list(nesting_encoders(self.weights.model))
        if encoders and disagreement(self._run_model(inputs, zeroes_padding=True), actual, bounds):
            raise ExportError(
                f"{line}: forward reads the padded positions of an nn.TransformerEncoder, one of {encoders}. PyTorch "
                "zeroes them under no_grad, and did not in training. Mask them, or build the encoder with "
                "enable_nested_tensor=False, so that it always does as in training"
            )


def _changes(padding_ids: Iterable[int]) -> list[Change]:
    """Ways to make other values, on float64. Nothing says which a model accepts, so they stay near the example's."""
    generator = torch.Generator().manual_seed(0)

    def uniform(x: Tensor) -> Tensor:
        return torch.rand(x.shape, generator=generator, dtype=x.dtype, device="cpu")

    # A whole number may be an id or a length, even among floats, so it stays whole.
    def lower(x: Tensor) -> Tensor:
        return torch.where(x % 1 == 0, (x * uniform(x)).ceil(), x * uniform(x))

    def higher(x: Tensor) -> Tensor:
        return x + torch.where(x % 1 == 0, uniform(x).round(), x.abs() * uniform(x) * 3)

    def padded(fill: int, x: Tensor) -> Tensor:
        if x.dim() > 1:
            x[::2, (x.shape[1] + 1) // 2 :] = fill
        return x

    return [lower, higher, torch.neg, torch.zeros_like, *(partial(padded, fill) for fill in {0, 1, *padding_ids})]


def _changed(x: Tensor, change: Change) -> Tensor:
    floats = change(x.to("cpu", torch.float64, copy=True))
    if not (x.is_floating_point() or (x < 0).any()):
        floats = floats.clamp(min=0)
    return (floats % 2 if x.dtype == torch.bool else floats).to(x)


def tolerance_for(model: nn.Module, graph: Mapping[str, Any], dense_bits: int | None) -> tuple[float, float]:
    """How far rounding alone may take a right graph from the model: a relative and an absolute tolerance."""
    roundings = (8 * torch.finfo(tensor.dtype).eps for tensor in model.parameters() if tensor.is_floating_point())
    steps = [node["scale"] for node in graph["nodes"] if "scale" in node]
    # PyTorch's int8 kernels round some ties the other way, and each such code moves those after it.
    rtol, atol = (INT8_RTOL, 2 * steps[-1]) if steps else (max([FLOAT_RTOL, *roundings]), FLOAT_ATOL)
    # It is absolute too, since the output of a single example may happen to be near zero.
    narrowing = DENSE_BITS_RTOL.get(dense_bits, 0)
    return rtol + narrowing, atol + narrowing


def _floats(output: Tensor) -> Tensor:
    return (output.dequantize() if output.is_quantized else output).float().cpu()


def bounds_for(outputs: Mapping[str, Tensor], rtol: float = FLOAT_RTOL, atol: float = FLOAT_ATOL) -> list[float]:
    return [rtol * float(_floats(output).nan_to_num(0, 0, 0).abs().max()) + atol for output in outputs.values()]


def disagreement(expected: Mapping[str, Tensor], actual: Sequence[Tensor], bounds: Sequence[float]) -> str | None:
    if len(expected) != len(actual):
        return f"it has {len(actual)} outputs instead of {len(expected)}"
    for name, wanted, got, bound in zip(expected, map(_floats, expected.values()), actual, bounds, strict=True):
        # Sizes are compared and not shapes, since squeeze() also drops a batch of one.
        if len(got) == 1 and wanted.dim() and wanted.numel() == len(wanted) * got.numel():
            got = got.expand(len(wanted), *got.shape[1:])
        if got.numel() != wanted.numel():
            return f"{name!r} has the shape {list(got.shape)} instead of {list(wanted.shape)}"
        wanted, got = wanted.flatten(), _floats(got).flatten()
        wrong = ~torch.isclose(got, wanted, rtol=0, atol=bound, equal_nan=True)
        if wrong.any():
            at = int(wrong.nonzero()[0])
            return f"{name!r} has {got[at]:.6g} instead of {wanted[at]:.6g}"
    return None
