"""Exports a whole recommender, and prints what PyTorch recommends, as JSON: shop_cases.py FOLDER."""

import json
import random
import sys
from collections import Counter
from pathlib import Path

import torch
from embag_export import export
from shop import Shop, graphs_of, padded

ITEMS, LENGTH, CANDIDATES, MAX_OF_A_BRAND = 600, 8, 200, 20

torch.manual_seed(0)
torch.set_grad_enabled(False)
random.seed(0)
model = Shop(ITEMS, 16, attends=True)
skus = [f"{item:04}" for item in range(ITEMS)]
fields = {
    "brand": [f"brand {min(random.randrange(30), random.randrange(30))}" for _ in skus],
    "price": [round(100 * random.random(), 2) for _ in skus],
    "inStock": [item > 0 and random.random() < 0.8 for item in range(ITEMS)],
    "tags": [random.choice([None, [], ["new"], ["é\n", "__proto__", "new"]]) for _ in skus],
    "note": [None] * ITEMS,
}
export(
    model,
    Path(sys.argv[1], "shop.safetensors"),
    graphs=graphs_of(model, LENGTH),
    vectors={"catalogue": model.catalogue()},
    labels={"items": skus, "catalogue": skus},
    fields={"catalogue": fields},
    bits=32,
)


def recommend(seen):
    rows = [skus.index(sku) for sku in seen if sku in skus]
    history, brands, items = padded(rows, LENGTH), Counter(), []
    for item in (model.catalogue() @ model.user_tower(history)[0]).argsort(descending=True).tolist():
        if item not in rows and fields["inStock"][item] and brands[fields["brand"][item]] < MAX_OF_A_BRAND:
            brands[fields["brand"][item]] += 1
            items.append(item)
    items = torch.tensor(items[:CANDIDATES])
    scores = model.predict(history, items, torch.tensor(fields["price"])[items])
    return {"seen": seen, "scores": {skus[item]: score for item, score in zip(items, scores.tolist(), strict=True)}}


model.eval()
histories = [[], ["gone"], ["0007", "gone", "0300", "7"], [*skus[10 : 10 + LENGTH], "gone"]]
print(json.dumps({"skus": skus, "fields": fields, "requests": list(map(recommend, histories))}))
