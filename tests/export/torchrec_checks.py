"""The graphs of TorchRec's models, and the collections that the exporter refuses."""

import torch
from export_case import ExportCase
from families import FAMILIES, KEYS, PLAIN_FAMILIES, collection, torchrec_inputs
from fbgemm_gpu.split_table_batched_embeddings_ops_training import (
    ComputeDevice,
    EmbeddingLocation,
    SplitTableBatchedEmbeddingBagsCodegen,
)
from graph_case import GraphCase, Lambda
from managed_cases import CPU, ROWS, jagged, managed, manager_of, trained
from real_torchrec import quantized
from torch import nn
from torchrec import EmbeddingBagCollection, EmbeddingBagConfig, EmbeddingCollection, EmbeddingConfig, KeyedTensor
from torchrec.inference.modules import quantize_inference_model
from torchrec.modules.feature_processor_ import PositionWeightedModuleCollection
from torchrec.modules.fp_embedding_modules import FeatureProcessedEmbeddingBagCollection
from torchrec.modules.fused_embedding_modules import FusedEmbeddingBagCollection
from torchrec.modules.hash_mc_modules import HashZchManagedCollisionModule
from torchrec.modules.mc_modules import MCHManagedCollisionModule
from torchrec_cases import BITS, bag_configs, bags


def sparse(batch):
    return torchrec_inputs(batch)["sparse_features"]


class TorchRecGraphTest(GraphCase):
    def test_every_family_from_one_sample(self):
        for name in FAMILIES.keys() - PLAIN_FAMILIES.keys() - {"int8-pt2e"}:
            with self.subTest(name):
                self.assert_family_runs(FAMILIES[name]())

    def test_dlrm_is_as_plain_as_if_written_by_hand(self):
        family = FAMILIES["dlrm"]()
        graph = self.graph_of(family.model, *family.inputs(2).values())
        self.assertEqual(graph["inputs"]["sparse_features"], {"dtype": "jagged", "keys": KEYS})
        ops = [node["op"] for node in graph["nodes"] if node["op"] not in ("reshape", "relu", "bag")]
        self.assertEqual(ops, [*["linear"] * 3, "concat", "permute", "matmul", "select", "concat", *["linear"] * 3])

    def test_a_key_that_two_tables_serve(self):
        shared = EmbeddingBagCollection([EmbeddingBagConfig(700, 4, name, feature_names=["f3"]) for name in "ab"])
        graph = self.graph_of(shared, sparse(2))
        self.assertEqual(graph["inputs"], {"features": {"dtype": "jagged", "keys": ["f3"]}})
        self.assertEqual(graph["outputs"], ["f3@a", "f3@b"])
        self.assertEqual([node["table"] for node in graph["nodes"]], ["a", "b"])

    def test_two_collections_and_their_regrouping(self):
        def forward(m, users, items):
            first, second = m.first(users), m.second(items)
            return (*KeyedTensor.regroup([first], [["f3", "f0"], ["f1"]]), second.values())

        model = Lambda(forward, first=collection(4), second=collection(8, weighted=True))
        self.graph_of(model, sparse(2), sparse(2), bits=32)
        self.assert_runs_as(model, sparse(9), sparse(9))

    def test_other_uses_of_a_jagged_input(self):
        sequences = EmbeddingCollection([EmbeddingConfig(700, 4, "f0", feature_names=["f0"])])
        for message, model in {
            "EmbeddingCollection in module 'e'": Lambda(lambda m, x: m.e(x)["f0"].values(), e=sequences),
            "'x' is a KeyedJaggedTensor": Lambda(lambda m, x: x.lengths().view(len(KEYS), -1).T),
        }.items():
            self.refused(message, model, example_inputs=(sparse(2),))


class Shifted(MCHManagedCollisionModule):
    def preprocess(self, features):
        raise NotImplementedError


class TorchRecRefusalTest(ExportCase):
    def test_collections(self):
        def one_table(**options):
            return EmbeddingBagCollection([EmbeddingBagConfig(9, 4, "t", **options)])

        positions = PositionWeightedModuleCollection({"seen": 4, "bought": 4, **dict.fromkeys("cdef", 4)})
        processed = nn.Sequential(nn.Sequential(FeatureProcessedEmbeddingBagCollection(bags(weighted=True), positions)))
        self.refused("FeatureProcessedEmbeddingBagCollection is not a plain TorchRec collection", processed)
        self.refused(r"has a forward\(\) of its own", quantize_inference_model(processed))
        fused = FusedEmbeddingBagCollection(bag_configs(), torch.optim.SGD, {"lr": 0.1})
        self.refused("FusedEmbeddingBagCollection is not a plain", fused)
        bare = SplitTableBatchedEmbeddingBagsCodegen([(9, 4, EmbeddingLocation.HOST, ComputeDevice.CPU)])
        self.refused("SplitTableBatchedEmbeddingBagsCodegen is not a plain", bare)
        self.refused("exported or excluded whole", bags(), exclude=["embedding_bags.a"])
        self.refused("meta device", EmbeddingBagCollection(bag_configs(), device=torch.device("meta")))
        self.refused("'t' is a virtual table", one_table(use_virtual_table=True))
        self.refused("'t' lists a feature twice", one_table(feature_names=["x", "x"]))
        broken = bags()
        broken.embedding_bags.c.weight.data[6, 0] = -1e6
        self.refused("table 'c': row 6 decodes to NaN or infinity", quantized(broken, BITS))

    def test_managed_collisions(self):
        self.refused("table 'full': it has an input_hash_func", managed(input_hash_func=torch.remainder))
        hashed = managed(make=lambda rows: HashZchManagedCollisionModule(rows, CPU, total_num_buckets=1))
        self.refused("go through a HashZchManagedCollisionModule", hashed)
        self.refused(r"Shifted has a preprocess\(\) of its own", managed(kind=Shifted))
        self.refused("8 rows from 64, as in a shard", managed(output_global_offset=64))
        self.refused("must be in the order of its tables", managed(order=reversed(ROWS)))
        self.refused("share the feature 'seen'", managed(features={"full": ["seen"], "roomy": ["seen"]}))
        self.refused("load a state dict into its model", managed().state_dict())
        self.refused("its raw ids are its labels", managed(), labels={"full": range(8)})
        self.refused("exported or excluded whole", managed(), exclude="_managed_collision_collection")
        by_hand = nn.Sequential(*managed().children())
        self.refused("ManagedCollisionCollection is outside a managed-collision collection", by_hand)
        hooked, unsorted = managed(), trained(managed())
        manager_of(hooked).register_forward_pre_hook(print)
        self.refused("has a forward hook", hooked)
        manager_of(unsorted)._mch_sorted_raw_ids[0] = 2**63 - 1
        self.refused("raw ids are not sorted", unsorted)

    def test_managed_collisions_in_a_graph(self):
        outer, example = Lambda(lambda m, x: m.bags(x)[0].values(), bags=managed()), (jagged([1, 2]),)
        self.refused("a graph cannot look up the raw ids", managed(), example_inputs=example)
        self.refused(r"cannot export .* \(ManagedCollisionCollection\)", outer, example_inputs=example, exclude="bags")
