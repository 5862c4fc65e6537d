"""The models of DeepCTR-Torch. Each takes one matrix of floats, ids and all."""

import sys
from functools import partial
from types import ModuleType

import torch
from zoo import Entry, histories, ids

# Importing the library would ask the network for its newest version.
sys.modules["requests"] = ModuleType("requests")

from deepctr_torch import models  # noqa: E402
from deepctr_torch.inputs import DenseFeat, SparseFeat, VarLenSparseFeat, build_input_features  # noqa: E402

LENGTH, ITEMS, DIM = 20, 300, 8
SPARSE = [SparseFeat(name, rows, DIM) for name, rows in {"user": 100, "age": 8, "item": ITEMS, "cat": 20}.items()]
COLUMNS = [*SPARSE, DenseFeat("price", 1)]
HISTORY = VarLenSparseFeat(SparseFeat("hist_item", ITEMS, DIM, embedding_name="item"), LENGTH, length_name="seq_length")


def draw(columns, samples):
    history, lengths = histories(samples, LENGTH, ITEMS)
    features = {
        **{column.name: ids(column.vocabulary_size, samples) for column in SPARSE},
        "price": torch.rand(samples),
        "hist_item": history,
        "seq_length": lengths,
        "tags": histories(samples, 5, 20)[0],
    }
    return (torch.cat([features[name].reshape(samples, -1).float() for name in build_input_features(columns)], 1),)


def entry(name, columns, *arguments):
    return Entry(partial(getattr(models, name), columns, *arguments), partial(draw, columns))


def with_tags(pooling):
    columns = [*COLUMNS, VarLenSparseFeat(SparseFeat("tags", 20, DIM), 5, pooling)]
    return entry("DeepFM", columns, columns)


WIDE_AND_DEEP = "WDL DeepFM xDeepFM DCN DCNMix NFM AutoInt FiBiNET ONN IFM DIFM AFN"
MODELS = {
    **{name: entry(name, COLUMNS, COLUMNS) for name in WIDE_AND_DEEP.split()},
    **{name: entry(name, SPARSE, SPARSE) for name in ("AFM", "CCPM")},
    **{name: entry(name, COLUMNS) for name in ("PNN", "MLR", "SharedBottom", "ESMM", "MMOE", "PLE")},
    **{f"DeepFM-{pooling}": with_tags(pooling) for pooling in ("mean", "max")},
    **{name: entry(name, [*COLUMNS, HISTORY], ["item"]) for name in ("DIN", "DIEN")},
}
