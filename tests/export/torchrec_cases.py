"""TorchRec collections, with what each of them computes."""

from export_case import export_to_new_file
from exported import manifest_of
from real_torchrec import quantized, random_input, randomized, run
from torch import nn
from torchrec import EmbeddingBagCollection, EmbeddingBagConfig, EmbeddingCollection, EmbeddingConfig, PoolingType
from torchrec.inference.modules import quantize_inference_model
from torchrec.models.dlrm import DLRM
from torchrec.quant.embedding_modules import MODULE_ATTR_EMB_CONFIG_NAME_TO_NUM_ROWS_POST_PRUNING_DICT as PRUNED_ROWS

ROWS = 9
BITS = {"a": 4, "b": 4, "c": 8, "d": 2, "e": 16, "f": 32}
FEATURES = {"a": ["seen", "bought"], "b": ["seen"]}
KEYS = ["f", "e", "d", "c", "bought", "seen"]

cases = {}


def add(name, model, collection=None, rows=ROWS, **options):
    path = export_to_new_file(model, **options)
    collection = collection or model
    # Every collection of bags is given weights, which only a weighted one may use.
    pooled = hasattr(collection, "is_weighted")
    version = manifest_of(path)["version"]
    cases[name] = {"path": path, "version": version, **run(collection, random_input(KEYS, 4, rows, pooled))}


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


def export_all():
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
    cases["towers"] = export_to_new_file(towers)
