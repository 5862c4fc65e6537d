"""Writes a ranker for onnxruntime. PyTorch would make a Loop of each EmbeddingBag, so they become Gather + Reduce."""

import copy

import onnx
import torch
from torch import nn
from torch.nn import functional
from torchrec import EmbeddingBagCollection


class GatheredBag(nn.Module):
    def __init__(self, bag):
        super().__init__()
        self.weight, self.mode = bag.weight, bag.mode

    def forward(self, ids, offsets=None, weights=None):
        rows = functional.embedding(ids, self.weight)
        if ids.dim() == 1:
            return rows
        if weights is not None:
            rows = rows * weights.unsqueeze(-1)
        return rows.mean(1) if self.mode == "mean" else rows.sum(1)


class Pooled(dict):
    """Stands in for a KeyedTensor, which would join the features only for the model to split them."""

    def to_dict(self):
        return self


class GatheredCollection(nn.Module):
    def __init__(self, collection):
        super().__init__()
        tables = {key: config.name for config in collection.embedding_bag_configs() for key in config.feature_names}
        self.bags = nn.ModuleDict({key: GatheredBag(collection.embedding_bags[name]) for key, name in tables.items()})

    def forward(self, features):
        return Pooled({key: bag(features[key]) for key, bag in self.bags.items()})


def replace_bags(module):
    for name, child in module.named_children():
        if isinstance(child, EmbeddingBagCollection):
            setattr(module, name, GatheredCollection(child))
        elif isinstance(child, nn.EmbeddingBag):
            setattr(module, name, GatheredBag(child))
        else:
            replace_bags(child)


class ByFeature(nn.Module):
    """The ranker's model, with a tensor argument for each feature."""

    def __init__(self, ranker, names):
        super().__init__()
        self.model, self.keys, self.names = copy.deepcopy(ranker.model), ranker.keys, names
        replace_bags(self.model)

    def forward(self, *tensors):
        features = dict(zip(self.names, tensors, strict=True))
        sparse = {key: features.pop(key) for key in self.keys}
        return self.model(*features.values(), *([sparse] if sparse else []))


def export_onnx(ranker, path, features):
    """The graph's inputs are the features, with int32 ids, and its output is `output`."""
    names = list(features)
    torch.onnx.export(
        ByFeature(ranker, names).eval(),
        tuple(tensor if tensor.is_floating_point() else tensor.int() for tensor in features.values()),
        path,
        input_names=names,
        output_names=["output"],
        dynamic_axes={name: {0: "batch"} for name in [*names, "output"]},
        opset_version=20,  # The first with a Gelu operator.
        dynamo=False,
    )
    assert all(node.op_type != "Loop" for node in onnx.load(path).graph.node)
