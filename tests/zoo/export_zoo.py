"""Exports other people's models, as their libraries define them: export_zoo.py FOLDER [PATTERN].

For each LIBRARY.MODEL whose name matches, it writes:

- NAME.safetensors, with float32 tables, unless the exporter refuses the model.
- NAME.onnx, the same model for the peers, unless PyTorch cannot write it.
- NAME.json, which is `{ refusal?, requests }`. A request is `{ samples, shared, inputs, outputs }`, of values that the
  exporter has not seen. An input is `{ dtype, shape, data }`, and an output is PyTorch's answer as a flat list, with
  strings for NaN and the infinities. The inputs that `shared` names are the same in every sample.
"""

import contextlib
import importlib
import inspect
import io
import json
import math
import re
import sys
import warnings
from pathlib import Path

import torch
from embag_export import ExportError, export
from torch import nn
from torch.utils import _pytree as pytree
from zoo import randomize

LIBRARIES = ("deepctr", "recbole", "rechub")
EXAMPLE_SAMPLES, MANY_SAMPLES = 3, 200


def named_inputs(model, arguments):
    inputs = {}
    for name, value in zip(inspect.signature(model.forward).parameters, arguments, strict=False):
        inputs |= {f"{name}.{key}": item for key, item in value.items()} if isinstance(value, dict) else {name: value}
    return inputs


def named_outputs(result):
    if isinstance(result, torch.Tensor):
        return {"output": result}
    return result if isinstance(result, dict) else {f"output{at}": tensor for at, tensor in enumerate(result)}


def request(model, arguments, shared=()):
    inputs = named_inputs(model, arguments)
    for name in shared:
        inputs[name][1:] = inputs[name][0]
    return {
        "samples": len(next(iter(inputs.values()))),
        "shared": shared,
        "inputs": {
            name: {"dtype": str(x.dtype).removeprefix("torch."), "shape": x.shape, "data": x.flatten().tolist()}
            for name, x in inputs.items()
        },
        "outputs": {
            name: [value if math.isfinite(value) else json.dumps(value) for value in tensor.flatten().tolist()]
            for name, tensor in named_outputs(model(*arguments)).items()
        },
    }


def requests_for(model, entry):
    requests = []
    with contextlib.suppress(RuntimeError, IndexError, ValueError):  # Some models squeeze a batch of one away.
        requests.append(request(model, entry.draw(1)))
    requests.append(request(model, entry.draw(MANY_SAMPLES)))
    if entry.shared:
        requests.append(request(model, entry.draw(MANY_SAMPLES), entry.shared))
    return requests


class Flattened(nn.Module):
    """The model with tensors for arguments, and a tuple for a result."""

    def __init__(self, model, structure):
        super().__init__()
        self.model, self.structure = model, structure

    def forward(self, *tensors):
        return tuple(named_outputs(self.model(*pytree.tree_unflatten(list(tensors), self.structure))).values())


@torch.enable_grad()  # Without gradients, attention takes a fast path that ONNX has no operator for.
def export_onnx(model, example, path):
    for module in model.modules():  # A weight that is no parameter becomes a constant, which may have no gradient.
        vars(module).update({key: value.detach() for key, value in vars(module).items() if torch.is_tensor(value)})
    tensors, structure = pytree.tree_flatten(example)
    names = list(named_inputs(model, example))
    torch.onnx.export(
        Flattened(model, structure).eval(),
        tuple(tensors),
        path,
        input_names=names,
        dynamic_axes={name: {0: "batch"} for name in names},
        opset_version=17,
        dynamo=False,
    )


def write_model(name, entry, folder):
    for stale in folder.glob(f"{name}.*"):
        stale.unlink()
    torch.manual_seed(0)
    with contextlib.redirect_stdout(io.StringIO()):
        model = randomize(entry.build()).eval()
    example = entry.draw(EXAMPLE_SAMPLES)
    record, notes = {"requests": requests_for(model, entry)}, []
    try:
        export(model, folder / f"{name}.safetensors", example_inputs=example, bits=32)
    except ExportError as error:
        record["refusal"] = str(error)
        notes.append(f"refused: {error}")
    try:
        export_onnx(model, example, folder / f"{name}.onnx")
    except Exception as error:  # It fails in many ways, and the model is then timed alone.
        notes.append(f"no ONNX file: {str(error).splitlines()[0][:100]}")
    (folder / f"{name}.json").write_text(json.dumps(record))
    print(name, "; ".join(notes), flush=True)


def main(folder, pattern=""):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    torch._C._jit_onnx_log = lambda *_: None  # Or a failed export prints its whole graph.
    folder = Path(folder).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(folder):  # RecBole writes logs where it runs.
        for library in LIBRARIES:
            for model, entry in importlib.import_module(f"{library}_models").MODELS.items():
                if re.search(pattern, f"{library}.{model}"):
                    write_model(f"{library}.{model}", entry, folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
