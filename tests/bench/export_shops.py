"""Writes whole recommenders for every contender, with requests and PyTorch's answers: export_shops.py FOLDER.

NAME.safetensors is for embag. For onnxruntime, NAME.user.onnx, NAME.search.onnx and NAME.rank.onnx are the same three
steps in float32. NAME.json is `{ length, candidates, skus, prices, requests }`, and a request is `{ seen, best }`.
"""

import json
import sys
import warnings
from pathlib import Path

import torch
from embag_export import export
from shop import Shop, graphs_of, padded
from torch import nn

DIM, LENGTH, CANDIDATES, REQUESTS = 64, 50, 200, 32
SHOPS = {
    f"{name}-{items}": (items, attends)
    for name, attends in (("layers", False), ("attention", True))
    for items in (10_000, 100_000)
}


class Step(nn.Module):
    def __init__(self, model, function):
        super().__init__()
        self.model, self.function = model, function

    def forward(self, *inputs):
        return self.function(*inputs)


def write_shop(name, folder):
    torch.manual_seed(0)
    items, attends = SHOPS[name]
    model = Shop(items, DIM, attends).eval()
    skus, prices, in_stock = [f"sku-{item}" for item in range(items)], 100 * torch.rand(items), torch.rand(items) < 0.9
    in_stock[0] = False
    catalogue, graphs = model.catalogue(), graphs_of(model, LENGTH)
    export(
        model,
        folder / f"{name}.safetensors",
        graphs=graphs,
        vectors={"catalogue": catalogue},
        labels={"items": skus, "catalogue": skus},
        fields={"catalogue": {"price": prices, "inStock": in_stock}},
    )

    # The peers' filter is a constant, and they take the history once.
    columns, penalty = catalogue.T.contiguous(), torch.where(in_stock, 0.0, -1e9)

    def search(taste):
        return torch.addmm(penalty, taste, columns).topk(CANDIDATES + LENGTH).indices

    history, item, price = graphs["rank"][1]
    steps = {
        "user": (model.user_tower, {"history": history[:1]}),
        "search": (search, {"taste": torch.randn(1, DIM)}),
        "rank": (model.predict, {"history": history[:1], "item": item, "price": price}),
    }
    for step, (function, inputs) in steps.items():
        torch.onnx.export(
            Step(model, function).eval(),
            tuple(inputs.values()),
            folder / f"{name}.{step}.onnx",
            input_names=list(inputs),
            output_names=["output"],
            dynamic_axes={key: {0: "batch"} for key in inputs if key in ("item", "price")},
            opset_version=17,
            dynamo=False,
        )

    requests = []
    for _ in range(REQUESTS):
        seen = torch.randint(1, items, [int(torch.randint(10, LENGTH + 1, ()))]).tolist()
        history = padded(seen, LENGTH)
        found = search(model.user_tower(history))[0]
        found = found[~torch.isin(found, history)][:CANDIDATES]
        best = found[model.predict(history, found, prices[found]).topk(10).indices]
        requests.append({"seen": [skus[item] for item in seen], "best": [skus[item] for item in best]})
    record = {"length": LENGTH, "candidates": CANDIDATES, "skus": skus, "prices": prices.tolist(), "requests": requests}
    (folder / f"{name}.json").write_text(json.dumps(record))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name in SHOPS:
        write_shop(name, folder)
    (folder / "index.json").write_text(json.dumps(list(SHOPS)))
