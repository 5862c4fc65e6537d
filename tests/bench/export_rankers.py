"""Writes each ranker for every contender, with its requests and PyTorch's outputs: export_rankers.py FOLDER.

NAME.safetensors is for embag, NAME.onnx for onnxruntime and NAME.pt for pytorch_peer.py. The last two hold the floats
that embag's 8-bit tables stand for. NAME.json is `{ keys, calibration, requests }`, in which `requests` gives a list
of `{ features, output }` for each number of candidates. A feature is `{ isFloat, shape, data }`, and the user's have
one sample. index.json lists `{ name, denseWeights, candidates }`.
"""

import json
import sys
import warnings
from pathlib import Path

import torch
from embag_export import export
from exported import unpack_tables_into
from onnx_rankers import export_onnx
from rankers import RANKERS

CANDIDATES = (1, 100, 500)
REQUESTS = 32
CALIBRATION_REQUESTS, CALIBRATION_CANDIDATES = 64, 16


def draw(ranker, count):
    """A request's features, and the same with the user's repeated for each candidate."""
    user, items = ranker.user(), ranker.items(count)
    return user | items, {name: tensor.repeat_interleave(count, 0) for name, tensor in user.items()} | items


def encoded(features):
    return {
        name: {"isFloat": tensor.is_floating_point(), "shape": list(tensor.shape), "data": tensor.flatten().tolist()}
        for name, tensor in features.items()
    }


def write_ranker(name, folder):
    torch.manual_seed(0)
    ranker, path = RANKERS[name](), folder / f"{name}.safetensors"
    model, (_, example) = ranker.model, draw(ranker, 4)
    export(model, path, example_inputs=ranker.arguments(example))
    unpack_tables_into(model, path)
    export_onnx(ranker, path.with_suffix(".onnx"), example)

    requests, calls = {count: [] for count in CANDIDATES}, {count: [] for count in CANDIDATES}
    for count in CANDIDATES * REQUESTS:
        features, repeated = draw(ranker, count)
        output = model(*ranker.arguments(repeated))
        requests[count].append({"features": encoded(features), "output": output.flatten().tolist()})
        calls[count].append((ranker.arguments(repeated), output))
    calibration = [encoded(draw(ranker, CALIBRATION_CANDIDATES)[0]) for _ in range(CALIBRATION_REQUESTS)]
    torch.save((model, calls), path.with_suffix(".pt"))
    path.with_suffix(".json").write_text(
        json.dumps({"keys": ranker.keys, "calibration": calibration, "requests": requests})
    )
    tables = [module for module in model.modules() if isinstance(module, (torch.nn.Embedding, torch.nn.EmbeddingBag))]
    dense_weights = sum(map(torch.numel, model.parameters())) - sum(table.weight.numel() for table in tables)
    return {"name": name, "denseWeights": dense_weights, "candidates": CANDIDATES}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "index.json").write_text(json.dumps([write_ranker(name, folder) for name in RANKERS]))
