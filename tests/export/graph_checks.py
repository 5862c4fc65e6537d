"""What the exporter makes of a model's forward, and of its weights."""

import copy
import resource
from collections import namedtuple
from dataclasses import dataclass

import torch
from embag_export.graphs.interpreter import interpret
from exported import manifest_of
from families import PLAIN_FAMILIES, mlp
from graph_case import GraphCase, Lambda
from safetensors.torch import load_file
from torch import nn
from torch.ao import quantization
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence


class OperatorTest(GraphCase):
    def test_every_family_from_one_sample(self):
        for name, build in PLAIN_FAMILIES.items():
            with self.subTest(name):
                self.assert_family_runs(build())

    def test_a_batch_is_not_mistaken_for_another_axis(self):
        model = Lambda(lambda m, x: x.transpose(1, 2).flatten(1) * torch.arange(7 * 11 * 13))
        self.graph_of(model, torch.randn(7, 7, 11, 13))
        self.assert_runs_as(model, torch.randn(13, 7, 11, 13))

    def test_only_indexing_counts_a_negative_index_from_the_end(self):
        x, good, negative = torch.randn(2, 3), torch.tensor([[0], [2]]), torch.tensor([[0], [-1]])
        indexing = Lambda(lambda m, x, i: x[torch.arange(len(x))[:, None], i])
        self.graph_of(indexing, x, good)
        self.assert_runs_as(indexing, x, negative)
        for forward in (
            lambda m, x, i: x.gather(1, i),
            lambda m, x, i: x + m.table(i[:, 0]),
            lambda m, x, i: x + m.table.weight.index_select(0, i[:, 0]),
        ):
            graph = self.graph_of(Lambda(forward, table=nn.Embedding(5, 3)), x, good, exclude=["table"])
            with self.assertRaisesRegex(Exception, "index -1 is out of bounds"):
                interpret(graph, [], load_file(self.path), {"x": x, "y": negative})

    def test_layers_read_plain_concatenations(self):
        def forward(m, x, ids):
            return m.head(torch.stack([m.table(ids), m.layer(x).relu()], 1).flatten(1))

        model = Lambda(forward, table=nn.Embedding(5, 4), layer=nn.Linear(3, 4), head=nn.Linear(8, 1))
        ops = self.ops_of(model, torch.randn(2, 3), torch.tensor([1, 2]))
        self.assertEqual(ops, ["embedding", "linear", "relu", "concat", "linear"])

    def test_constants_are_folded_and_dead_nodes_dropped(self):
        def forward(m, x):
            m.statistics = torch.fft.rfft(x).abs().mean()
            return x.view(-1, 3).contiguous() @ (m.matrix.exp() * 2)

        self.assertEqual(
            self.ops_of(Lambda(forward, matrix=nn.Parameter(torch.randn(3, 2))), torch.randn(2, 3)), ["linear"]
        )

    def test_the_last_step_of_each_sample_is_a_take(self):
        model = Lambda(lambda m, x, last: x[torch.arange(len(x)), last])
        ops = self.ops_of(model, torch.randn(2, 5, 3), torch.tensor([4, 0]))
        self.assertEqual(
            [op for op in ops if op not in ("reshape", "expand", "constant")], ["less", "add", "where", "take"]
        )

    def test_the_gates_of_a_recurrent_layer_are_not_joined_again(self):
        model = Lambda(lambda m, x: m.gru(x)[1][0], gru=nn.GRU(3, 4, batch_first=True))
        short, long = (self.ops_of(model, torch.randn(2, steps, 3)) for steps in (2, 5))
        self.assertEqual(long.count("select"), short.count("select"))

    def test_int8_models_keep_their_codes_and_scales(self):
        for name in ("int8-eager", "int8-fx"):
            family = PLAIN_FAMILIES[name]()
            nodes = self.graph_of(family.model, *family.inputs(2).values())["nodes"]
            tensors = load_file(self.path)
            layers = [node for node in nodes if "weight" in node]
            self.assertEqual([node["op"] for node in layers], ["conv2d", "conv2d", "linear", "linear"])
            for node in layers:
                module = family.model.get_submodule(node["weight"]["data"].removesuffix(".weight"))
                self.assertTrue(tensors[node["weight"]["data"]].equal(module.weight().int_repr()))
                self.assertTrue(tensors[node["weight"]["scale"]].equal(module.weight().q_per_channel_scales().float()))
                self.assertEqual((node["scale"], node["zeroPoint"]), (module.scale, module.zero_point))

    def test_dynamically_quantized_layers_run_on_their_codes(self):
        model = quantization.quantize_dynamic(mlp(8, 8, 2))
        self.assertEqual(self.ops_of(model, torch.randn(2, 8)), ["linear", "relu", "linear"])
        self.assertTrue(load_file(self.path)["0.weight"].equal(model[0].weight().int_repr()))
        self.assert_runs_as(model, torch.randn(9, 8), tolerance=0.03)

    def test_tables_of_every_kind(self):
        ids, offsets = torch.tensor([0, 3, 1, 1, 2]), torch.tensor([0, 2, 2])
        bag = nn.EmbeddingBag(4, 8, mode="sum")
        bag.qconfig = quantization.float_qparams_weight_only_qconfig
        packed = torch.ao.nn.quantized.EmbeddingBag.from_float(bag)
        pruned, mapping = copy.deepcopy(packed), torch.tensor([2, -1, 0, 1, 3], dtype=torch.int32)
        pruned.pruned_weights = True
        for model, options in [
            (packed, {}),
            (Lambda(lambda m, *lists: m.bag(*lists, None, mapping), bag=pruned), {"mappings": mapping}),
            (nn.EmbeddingBag(4, 8, max_norm=1), {"bits": 32}),
            (nn.utils.parametrizations.weight_norm(nn.EmbeddingBag(4, 8)), {"bits": 32}),
        ]:
            self.assertEqual(self.ops_of(model, ids, offsets, **options), ["bag"])
            self.assert_runs_as(model, ids.flip(0), offsets + torch.tensor([0, 1, 2]))

    def test_an_excluded_table_is_a_constant(self):
        model = nn.Sequential(nn.Embedding(4, 3))
        self.assertIn("take", self.ops_of(model, torch.tensor([[1, 2]]), exclude=["0"]))
        self.assert_runs_as(model, torch.tensor([[3, 0], [1, 1]]))

    def test_what_is_repeated_is_broadcast(self):
        ops = self.ops_of(Lambda(lambda m, x: x[:, None].repeat(1, 9, 1).exp()), torch.randn(2, 3))
        self.assertEqual([op for op in ops if op != "reshape"], ["exp", "expand"])

    def test_ties_go_to_the_lower_position(self):
        graph = self.graph_of(Lambda(lambda m, x: x.topk(40).indices), torch.ones(2, 50))
        (chosen,) = interpret(graph, [], {}, {"x": torch.arange(50.0)[None] // 25})
        self.assertEqual(chosen[0].tolist(), [*range(25, 50), *range(15)])

    def test_a_convolution_is_a_few_nodes_at_any_size(self):
        model = nn.Conv2d(1, 4, (40, 64))
        self.assertLess(len(self.ops_of(model, torch.randn(1, 1, 50, 64))), 10)
        self.assert_runs_as(model, torch.randn(3, 1, 50, 64))

    def test_offsets_that_are_computed_from_an_input(self):
        ids, lengths = torch.tensor([1, 2, 3]), torch.tensor([2, 0, 1])
        for offsets_of, divider, others in [
            (lambda lengths: lengths.cumsum(0) - lengths, lengths, torch.tensor([0, 1, 0, 2])),
            (lambda lengths: functional.pad(lengths, (1, 0)).cumsum(0)[:-1], lengths, torch.tensor([3])),
            (lambda bounds: bounds[:-1], torch.tensor([0, 2, 2, 3]), torch.tensor([0, 1, 3])),
        ]:
            model = Lambda(lambda m, x, y: m.bag(x, m.offsets_of(y)), bag=nn.EmbeddingBag(4, 2), offsets_of=offsets_of)
            self.assertEqual(self.ops_of(model, ids, divider), ["bag"])
            self.assert_runs_as(model, ids.flip(0), others)

    def test_sequences_that_must_come_sorted(self):
        def forward(m, x, lengths):
            return m.gru(pack_padded_sequence(x, lengths, batch_first=True))[1][0]

        model = Lambda(forward, gru=nn.GRU(3, 4))
        graph = self.graph_of(model, torch.randn(2, 5, 3), torch.tensor([4, 2]))
        self.assert_runs_as(model, torch.randn(3, 5, 3), torch.tensor([5, 3, 1]))
        for length in (0, 6):
            with self.assertRaisesRegex(RuntimeError, "out of bounds"):
                interpret(graph, [], load_file(self.path), {"x": torch.randn(1, 5, 3), "y": torch.tensor([length])})

    def test_an_embedding_that_does_more_than_look_up(self):
        class Scaled(nn.Embedding):
            def forward(self, ids):
                return super().forward(ids + 1) * 3

        hooked = nn.Embedding(5, 4)
        hooked.register_forward_hook(lambda module, ids, rows: rows.tanh())
        for model in (nn.Sequential(Scaled(5, 4)), nn.Sequential(hooked)):
            self.assertIn("embedding", self.ops_of(model, torch.tensor([1, 2])))
            self.assert_runs_as(model, torch.arange(4))

    def test_a_model_of_narrow_floats(self):
        model = nn.Sequential(nn.Embedding(4, 8), mlp(8, 8, 2), nn.LayerNorm(2)).bfloat16()
        self.graph_of(model, torch.tensor([1, 2]), bits=32)
        self.assert_runs_as(model, torch.arange(4), tolerance=0.03)

    def test_compiled_models(self):
        def build(wrap):
            torch.manual_seed(0)
            return wrap(nn.Sequential(wrap(nn.Embedding(4, 3)), wrap(mlp(3, 4, 1))))

        ids = torch.tensor([1, 2])
        self.assertEqual(self.graph_of(build(torch.compile), ids), self.graph_of(build(lambda module: module), ids))

    def test_in_inference_mode(self):
        with torch.inference_mode():
            model = nn.Sequential(nn.Embedding(4, 3), nn.Linear(3, 1))
            self.assertEqual(self.ops_of(model, torch.tensor([1, 2])), ["embedding", "linear"])


Pair = namedtuple("Pair", ["left", "right"])


@dataclass
class Batch:
    price: torch.Tensor


class NamesTest(GraphCase):
    def test_inputs(self):
        class Model(nn.Module):
            def forward(self, features, pair, batch, flag, *rest):
                return (
                    features["age"] + features["past"][0] + pair.left + batch.price.float() + rest[0] if flag else None
                )

        x = torch.randn(2, 1)
        features = {"age": x, "past": [x.int()], "unset": None}
        inputs = self.graph_of(Model(), features, Pair(x > 0, x), Batch(x.double()), True, x)["inputs"]
        dtypes = {"features.age": "float32", "features.past.0": "int64", "pair.left": "bool"}
        dtypes |= dict.fromkeys(("pair.right", "batch.price", "rest.0"), "float32")
        self.assertEqual(inputs, {name: {"shape": [None, 1], "dtype": dtype} for name, dtype in dtypes.items()})
        self.assertEqual(manifest_of(self.path)["version"], 2)

    def test_lists(self):
        family = PLAIN_FAMILIES["wide-and-deep"]()
        inputs = self.graph_of(family.model, *family.inputs(3).values())["inputs"]
        self.assertEqual(inputs["words"], {"shape": [None], "dtype": "int64", "offsets": "bounds"})
        self.assertEqual(inputs["bounds"], {"dtype": "offsets", "includeLastOffset": True})

    def test_outputs(self):
        for forward, names in [
            (lambda m, x: x, ["output"]),
            (lambda m, x: (x.exp(), x.exp(), x.long()), ["output0", "output1", "output2"]),
            (lambda m, x: {"x": x + 1, "x_": x + 2, "exp_1": x.exp().exp()}, ["x__", "x_", "exp_1"]),
        ]:
            graph = self.graph_of(Lambda(forward), torch.randn(2, 3))
            self.assertEqual(graph["outputs"], names)
            self.assertEqual(len({node["name"] for node in graph["nodes"]} - {"x"}), len(graph["nodes"]))
            self.assert_runs_as(Lambda(forward), torch.randn(5, 3))


class StorageTest(GraphCase):
    def ranker(self):
        model = nn.Sequential(nn.Embedding(50, 16), mlp(16, 32, 16), nn.LayerNorm(16), nn.Linear(16, 50, bias=False))
        model[3].weight = model[0].weight
        model.register_buffer("unused", torch.ones(3))
        return model

    def test_nothing_is_stored_twice(self):
        needed = {"0", *(f"{layer}.{part}" for layer in ("1.0", "1.2", "2") for part in ("weight", "bias"))}
        self.assertEqual(self.ops_of(self.ranker(), torch.arange(3))[-1], "scores")
        self.assertEqual(set(load_file(self.path)), {*needed, "unused"})
        self.graph_of(self.ranker(), torch.arange(3), tensors=False)
        self.assertEqual(set(load_file(self.path)), needed)

    def test_a_computed_matrix_that_is_looked_up_becomes_a_table(self):
        family = PLAIN_FAMILIES["graph-convolution"]()
        example, sources = family.inputs(2).values(), ["users", "items"]
        for options, bits in [({}, 8), ({"bits": {"users": 16}}, 16), ({"bits": 4, "exclude": sources}, 4)]:
            self.assertEqual(self.ops_of(family.model, *example, tensors=False, **options).count("embedding"), 2)
            tables = manifest_of(self.path)["tables"]
            computed = [(table["name"], table["bits"]) for table in tables if table["name"] not in sources]
            self.assertEqual(computed, [("graph.table0", bits), ("graph.table1", bits)])
            self.assertEqual(set(load_file(self.path)), {table["name"] for table in tables})
            self.assert_runs_as(family.model, *family.inputs(50).values(), tolerance=4 / 2 ** min(bits, 12))

    def test_a_matrix_that_was_not_learned_stays_exact(self):
        model = Lambda(lambda m, x: (torch.tensor([[0.1, 1, 1e6], [3, 2, 1]]) * 2)[x].log())
        self.assertIn("take", self.ops_of(model, torch.tensor([1])))
        self.assert_runs_as(model, torch.tensor([0, 1]))

    def test_a_computed_catalogue_is_scored_as_a_table(self):
        model = Lambda(lambda m, x: x @ functional.normalize(m.items.weight).T, items=nn.Embedding(2**16, 64))
        self.assertEqual(self.ops_of(model, torch.randn(1, 64)), ["scores"])
        self.assert_runs_as(model, torch.randn(3, 64), tolerance=0.01)

    def test_dense_bits(self):
        for bits, dtype, tolerance in [(16, torch.float16, 2e-3), (8, torch.int8, 0.03)]:
            model = self.ranker()
            layer = self.graph_of(model, torch.arange(3), dense_bits=bits)["nodes"][1]
            tensors = load_file(self.path)
            self.assertEqual((tensors["1.0.weight"].dtype, tensors["1.0.bias"].dtype), (dtype, torch.float32))
            self.assert_runs_as(model, torch.arange(50), tolerance=tolerance)
        self.assertEqual(tensors[layer["weight"]["scale"]].shape, (32,))

    def test_a_narrowed_weight_that_is_also_a_constant(self):
        model = Lambda(lambda m, x: m.layer(x) * m.layer.weight, layer=nn.Linear(3, 3))
        self.graph_of(model, torch.randn(2, 3, 3), dense_bits=8)
        self.assert_runs_as(model, torch.randn(5, 3, 3), tolerance=0.03)

    def test_the_file_does_not_depend_on_the_examples(self):
        for name in ("two-towers", "sasrec"):
            family, files = PLAIN_FAMILIES[name](), []
            for batch in (1, 7):
                self.graph_of(family.model, *family.inputs(batch).values())
                files.append(self.path.read_bytes())
            self.assertEqual(*files)

    def test_the_model_and_the_examples_are_not_changed(self):
        def forward(m, x, ids):
            m.calls.append(x)
            m.last = m.norm(x.mul_(2)) + m.table(ids)
            return m.last

        model = Lambda(forward, calls=[], norm=nn.BatchNorm1d(3), table=nn.Embedding(4, 3, max_norm=0.1))
        x, state = torch.ones(2, 3), copy.deepcopy(model.state_dict())
        attributes = [set(vars(module)) for module in model.modules()]
        self.graph_of(model, x, torch.tensor([1, 2]))
        torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
        self.assertEqual([set(vars(module)) for module in model.modules()], attributes)
        self.assertEqual((model.calls, model.norm.training, x.sum()), ([], True, 6))
        self.assertTrue(torch.backends.mha.get_fastpath_enabled())

    def test_a_large_table_is_not_copied_as_floats(self):
        model = nn.Sequential(nn.Embedding.from_pretrained(torch.ones(2**18, 512)), nn.Linear(512, 1, bias=False))
        model[1].weight = model[0].weight
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        self.assertEqual(self.ops_of(model, torch.tensor([5]), bits=2), ["embedding", "scores"])
        growth = 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
        self.assertLess(growth, model[0].weight.nbytes * 0.6)
