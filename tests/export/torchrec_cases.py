"""Exports TorchRec collections into a folder, and prints what each of them computes: torchrec_cases.py FOLDER."""

import json
import sys
from pathlib import Path

import torch
from embag_export import ExportError, export
from fbgemm_gpu.split_table_batched_embeddings_ops_training import (
    ComputeDevice,
    EmbeddingLocation,
    SplitTableBatchedEmbeddingBagsCodegen,
)
from real_torchrec import quantized, random_input, randomized, run
from safetensors import safe_open
from torch import nn
from torchrec import EmbeddingBagCollection, EmbeddingBagConfig, EmbeddingCollection, EmbeddingConfig, PoolingType
from torchrec.inference.modules import quantize_inference_model
from torchrec.models.dlrm import DLRM
from torchrec.modules.feature_processor_ import PositionWeightedModuleCollection
from torchrec.modules.fp_embedding_modules import FeatureProcessedEmbeddingBagCollection
from torchrec.modules.fused_embedding_modules import FusedEmbeddingBagCollection
from torchrec.quant.embedding_modules import MODULE_ATTR_EMB_CONFIG_NAME_TO_NUM_ROWS_POST_PRUNING_DICT as PRUNED_ROWS

ROWS = 9
BITS = {"a": 4, "b": 4, "c": 8, "d": 2, "e": 16, "f": 32}
FEATURES = {"a": ["seen", "bought"], "b": ["seen"]}
KEYS = ["f", "e", "d", "c", "bought", "seen"]

folder = Path(sys.argv[1])
cases, refusals = {}, {}


def add(name, model, collection=None, rows=ROWS, **options):
    path = folder / f"{len(cases)}.safetensors"
    export(model, path, **options)
    collection = collection or model
    # Every collection of bags is given weights, which only a weighted one may use.
    pooled = hasattr(collection, "is_weighted")
    with safe_open(path, "pt") as file:
        version = json.loads(file.metadata()["embag"])["version"]
    cases[name] = {"path": str(path), "version": version, **run(collection, random_input(KEYS, 4, rows, pooled))}


def refuse(name, model, **options):
    try:
        export(model, folder / "refused.safetensors", **options)
    except ExportError as error:
        refusals[name] = str(error)


def bag_configs(dims=(8, 12, 20, 24, 4, 12), pooling=PoolingType.MEAN):
    configs = [
        EmbeddingBagConfig(ROWS, dim, name, feature_names=FEATURES.get(name, [name]))
        for name, dim in zip(BITS, dims, strict=True)
    ]
    configs[1].pooling = configs[4].pooling = pooling
    return configs


def sequence_configs():
    return [EmbeddingConfig(ROWS, 8, name, feature_names=FEATURES.get(name, [name])) for name in BITS]


def bags(weighted=False, **options):
    return randomized(EmbeddingBagCollection(bag_configs(**options), is_weighted=weighted))


torch.manual_seed(0)
sequences = randomized(EmbeddingCollection(sequence_configs()))
add("bags: float", bags(), bits=32)
add("bags: float, weighted", bags(weighted=True, pooling=PoolingType.SUM), bits=32)
add("sequences: float", sequences, bits=32)
add("bags: quantized, weighted", quantized(bags(weighted=True), BITS))
for form, options in {"fused": {}, "unpadded": {"alignment": 1}, "split": {"split": True}}.items():
    add(f"bags: quantized, {form} rows", quantized(bags(), BITS, **options))
    add(f"sequences: quantized, {form} rows", quantized(sequences, BITS, **options))

shortened = bags()
setattr(shortened, PRUNED_ROWS, {"c": 5})
add("bags: quantized, with rows pruned", quantized(shortened, BITS), rows=5)

dlrm = quantize_inference_model(DLRM(bags(dims=[8] * 6), 3, [8], [4, 1]))
add("bags: DLRM after quantize_inference_model", dlrm, dlrm.sparse_arch.embedding_bag_collection)

towers = nn.ModuleDict({"user": bags(), "item": EmbeddingBagCollection(bag_configs()[:1]), "b": nn.Embedding(2, 2)})
export(towers, folder / "towers.safetensors")

positions = PositionWeightedModuleCollection(dict.fromkeys(KEYS, 4))
processed = nn.Sequential(nn.Sequential(FeatureProcessedEmbeddingBagCollection(bags(weighted=True), positions)))
refuse("processed", processed)
refuse("processed and quantized", quantize_inference_model(processed))
refuse("fused optimizer", FusedEmbeddingBagCollection(bag_configs(), torch.optim.SGD, {"lr": 0.1}))
refuse("one table excluded", bags(), exclude=["embedding_bags.a"])
refuse("meta", EmbeddingBagCollection(bag_configs(), device=torch.device("meta")))
refuse("virtual", EmbeddingBagCollection([EmbeddingBagConfig(ROWS, 4, "t", use_virtual_table=True)]))
refuse("repeated", EmbeddingBagCollection([EmbeddingBagConfig(ROWS, 4, "t", feature_names=["x", "x"])]))
refuse("bare", SplitTableBatchedEmbeddingBagsCodegen([(ROWS, 4, EmbeddingLocation.HOST, ComputeDevice.CPU)]))
broken = bags()
broken.embedding_bags.c.weight.data[6, 0] = -1e6
refuse("overflowed", quantized(broken, BITS))
print(json.dumps({"cases": cases, "refusals": refusals}))
