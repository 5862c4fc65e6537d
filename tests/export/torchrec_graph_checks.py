"""The graphs of TorchRec's models. graphs.test.js runs this."""

import unittest

import torch
from families import FAMILIES, KEYS, PLAIN_FAMILIES, collection, torchrec_inputs
from graph_case import GraphCase, Lambda
from torchrec import EmbeddingBagCollection, EmbeddingBagConfig, EmbeddingCollection, EmbeddingConfig, KeyedTensor


def sparse(batch):
    return torchrec_inputs(batch)["sparse_features"]


class TorchRecGraphTest(GraphCase):
    def test_every_family_from_one_sample(self):
        for name in FAMILIES.keys() - PLAIN_FAMILIES.keys() - {"int8-pt2e"}:
            with self.subTest(name):
                family = FAMILIES[name]()
                self.graph_of(family.model, *family.inputs(1).values(), **family.options)
                self.assert_family_runs(family)

    def test_dlrm_is_as_plain_as_if_written_by_hand(self):
        family = FAMILIES["dlrm"]()
        graph = self.graph_of(family.model, *family.inputs(2).values())
        self.assertEqual(graph["inputs"]["sparse_features"], {"dtype": "jagged", "keys": KEYS})
        ops = [node["op"] for node in graph["nodes"] if node["op"] not in ("reshape", "relu", "bag")]
        self.assertEqual(ops, [*["linear"] * 3, "concat", "permute", "matmul", "select", "concat", *["linear"] * 3])

    def test_a_key_that_two_tables_serve(self):
        bags = EmbeddingBagCollection([EmbeddingBagConfig(700, 4, name, feature_names=["f3"]) for name in "ab"])
        graph = self.graph_of(bags, sparse(2))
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


if __name__ == "__main__":
    torch.set_num_threads(1)
    unittest.main(warnings="ignore")
