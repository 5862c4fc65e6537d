"""TorchRec's managed-collision collections, with what each of them computes."""

import torch
from export_case import export_to_new_file
from real_torchrec import quantized, randomized, run
from torch import nn
from torchrec import (
    EmbeddingBagCollection,
    EmbeddingBagConfig,
    EmbeddingCollection,
    EmbeddingConfig,
    KeyedJaggedTensor,
    PoolingType,
)
from torchrec.inference.modules import quantize_inference_model
from torchrec.modules import mc_modules as mc
from torchrec.modules.mc_embedding_modules import (
    ManagedCollisionEmbeddingBagCollection,
    ManagedCollisionEmbeddingCollection,
)
from torchrec.quant import embedding_modules as quant

CPU = torch.device("cpu")
# Training fills `full` many times over, and leaves most of `roomy` empty.
ROWS = {"full": 8, "roomy": 64}
FEATURES = {"full": ["seen", "bought"], "roomy": ["shop"]}
KEYS = ["shop", "bought", "seen"]
TRAINED = [0, -5, -(2**63), 2**63 - 2, *range(2**60, 2**60 + 16)]
ASKED = [*TRAINED, 1, 7, -6, 2**61]

cases = {}


def manager(rows, policy=mc.LFU_EvictionPolicy, kind=mc.MCHManagedCollisionModule, **options):
    return kind(rows, CPU, policy(), eviction_interval=2, **options)


def managed(pooled=True, weighted=False, features=FEATURES, order=ROWS, make=manager, **options):
    config = EmbeddingBagConfig if pooled else EmbeddingConfig
    configs = [config(rows, 8, name, feature_names=features[name]) for name, rows in ROWS.items()]
    if pooled and not weighted:
        configs[0].pooling = PoolingType.MEAN
    tables = EmbeddingBagCollection(configs, weighted) if pooled else EmbeddingCollection(configs)
    collisions = mc.ManagedCollisionCollection({name: make(ROWS[name], **options) for name in order}, configs)
    kind = ManagedCollisionEmbeddingBagCollection if pooled else ManagedCollisionEmbeddingCollection
    return kind(randomized(tables), collisions)


def jagged(values):
    """A batch in which every feature has these ids, one in each bag."""
    lengths = torch.ones(len(KEYS) * len(values), dtype=torch.int64)
    return KeyedJaggedTensor(KEYS, torch.tensor(values * len(KEYS)), lengths.float(), lengths)


def trained(model):
    for _ in range(9):
        model(jagged([TRAINED[at] for at in torch.randint(len(TRAINED), (12,))]))
    return model


def with_quantized_rows(model, kind):
    tables = model._embedding_module
    model._embedding_module = quantized(tables, {"full": 4, "roomy": 8})
    model.qconfig = tables.qconfig
    return kind.from_float(model)


def add(name, model, collection=None):
    path = export_to_new_file(model, bits=32)
    collection = (collection or model).eval()
    lengths = [1, 0, 3, 2] * (len(ASKED) * len(KEYS) // 6)
    weights = (torch.randint(1, 17, (sum(lengths),)) / 8).tolist()
    given = {"keys": KEYS, "values": ASKED * len(KEYS), "lengths": lengths, "weights": weights}
    remapped = collection._managed_collision_collection(jagged(ASKED))
    cases[name] = {
        "path": path,
        "asked": list(map(str, ASKED)),
        "rows": {key: remapped[key].values().tolist() for key in KEYS},
        **run(lambda features: collection(features)[0], given),
    }


def manager_of(model):
    return model._managed_collision_collection._managed_collision_modules["full"]


def export_all():
    for policy in (mc.LFU_EvictionPolicy, mc.LRU_EvictionPolicy, mc.DistanceLFU_EvictionPolicy):
        add(f"bags: {policy.__name__}", trained(managed(policy=policy)))
    add("bags: never trained", managed())
    add("bags: weighted", trained(managed(weighted=True)))
    add("bags: a small input_hash_size, which only a hash reads", trained(managed(input_hash_size=4)))
    add("sequences: float", trained(managed(pooled=False)))
    add("bags: quantized", with_quantized_rows(trained(managed()), quant.QuantManagedCollisionEmbeddingBagCollection))
    add(
        "sequences: quantized",
        with_quantized_rows(trained(managed(False)), quant.QuantManagedCollisionEmbeddingCollection),
    )
    served = quantize_inference_model(nn.Sequential(trained(managed())))
    add("bags: after quantize_inference_model", served, served[0])
    restored = managed()
    restored.load_state_dict(trained(managed()).state_dict())
    add("bags: from a checkpoint", restored)
    twice = trained(managed())
    manager_of(twice)._mch_sorted_raw_ids[3] = manager_of(twice)._mch_sorted_raw_ids[2]
    add("bags: a raw id in two slots", twice)
