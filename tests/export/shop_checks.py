"""Several graphs, plain matrices and fields in one file."""

import enum
import functools
import importlib.util
import json
import unittest

import numpy
import torch
from embag_export import export
from embag_export.graphs.interpreter import interpret
from export_case import ExportCase
from exported import manifest_of
from safetensors.torch import load_file
from shop import Shop, graphs_of
from torch import nn

ROWS = [[1.0, 2.0], [3.0, 4.0], [5.0, 7.0]]


class Graphs(ExportCase):
    def assert_gives(self, name, expected, **inputs):
        manifest = manifest_of(self.path)
        (actual,) = interpret(manifest["graphs"][name], manifest["tables"], load_file(self.path), inputs)
        torch.testing.assert_close(actual, expected.detach())

    def test_tables_and_weights_are_stored_once(self):
        model = Shop(20, 4, attends=False)
        for dense_bits in (None, 16, 8):
            tensors = self.exported(model, graphs=graphs_of(model, 5), tensors=False, dense_bits=dense_bits)
            manifest = manifest_of(self.path)
            self.assertEqual((manifest["version"], list(manifest["graphs"])), (3, ["user", "rank"]))
            self.assertEqual([table["name"] for table in manifest["tables"]], ["items"])
            self.assertEqual(sum(tensor.shape == (128, 4) for tensor in tensors.values()), 1)
        self.assertTrue(model.training)

    def test_a_bag_that_shares_a_weight_keeps_its_own_mode(self):
        model = nn.ModuleDict({"rows": nn.Embedding(6, 4), "bag": nn.EmbeddingBag(6, 4, mode="max")})
        model.bag.weight = model.rows.weight
        ids = torch.tensor([[1, 2], [3, 5]])
        entries = export(model, self.path, graphs={name: (part, (ids,)) for name, part in model.items()}, bits=32)
        self.assertEqual([entry["name"] for entry in entries], ["rows"])
        for name, part in model.items():
            self.assert_gives(name, part(5 - ids), input=5 - ids)

    def test_any_callable_runs_in_eval_mode(self):
        class Wrapper(nn.Module):
            def __init__(self, inner):
                super().__init__()
                self.inner = inner

            def forward(self, ids):
                return self.inner(ids) * (2 if self.training else 3)

        model, ids = nn.Embedding(6, 4), torch.tensor([1, 2])
        wrapper = Wrapper(model)
        callables = {
            "module": wrapper,
            "method": wrapper.forward,
            "lambda": lambda ids: 3 * model(ids),
            "partial": functools.partial(lambda ids, factor: factor * model(ids), factor=3),
        }
        export(model, self.path, graphs={name: (call, (ids,)) for name, call in callables.items()}, bits=32)
        self.assertTrue(wrapper.training and model.training)
        for name in callables:
            self.assert_gives(name, 3 * model(ids + 3), ids=ids + 3)

    def test_one_graph_says_version_3_only_if_it_is_named(self):
        model, example = nn.Embedding(6, 4), (torch.tensor([1, 2]),)
        for options, version, key in (
            ({"example_inputs": example}, 2, "graph"),
            ({"graphs": {"rows": (model, example)}}, 3, "graphs"),
        ):
            export(model, self.path, **options)
            self.assertEqual(manifest_of(self.path).keys(), {"version", "tables", key})
            self.assertEqual(manifest_of(self.path)["version"], version)

    def test_refusals(self):
        model, example = nn.Embedding(6, 4), (torch.tensor([1, 2]),)
        self.refused("not both", model, example_inputs=example, graphs={"a": (model, example)})
        self.refused("must be a dict by name, got list", model, graphs=[(model, example)])
        self.refused("'a' must be a pair", model, graphs={"a": model})
        self.refused("and a tuple of its example", model, graphs={"a": (model, example[0])})
        self.refused("needs the model", None, vectors={"v": ROWS}, graphs={"a": (model, example)})
        graphs = {"a": (model, example), "b": (lambda ids: model(ids).mean(0), example)}
        self.refused(r"graph 'b': .*shop_checks.py:\d+: ", model, graphs=graphs)


class Vectors(ExportCase):
    def assert_are_rows(self, matrix):
        tensors = self.exported(None, vectors={"v": matrix}, bits=32)
        self.assertEqual(tensors["v"].tolist(), ROWS)
        self.assertEqual(manifest_of(self.path), {"version": 1, "tables": [{"name": "v", "bits": 32, "dim": 2}]})

    def fields_of(self, fields):
        """Decoded as docs/file-format.md says."""
        tensors, decoded = self.exported(None, vectors={"v": ROWS}, fields={"v": fields}), {}
        self.assertEqual(manifest_of(self.path)["version"], 3)
        for field in manifest_of(self.path)["tables"][0]["fields"]:
            values = tensors[field["values"]].tolist()
            strings = json.loads(bytes(tensors[field["strings"]].tolist())) if "strings" in field else [False, True]
            if field["kind"] == "number":
                values = [None if numpy.isnan(value) else value for value in values]
            elif field["kind"] == "list":
                items = [strings[item] for item in tensors[field["items"]].tolist()]
                values = [None if start < 0 else items[start:end] for start, end in values]
            else:
                values = [None if value < 0 else strings[value] for value in values]
            decoded[field["name"]] = values
        return decoded

    def test_matrices_of_any_kind(self):
        array = numpy.array(ROWS)
        backwards, fixed = array[::-1].copy()[::-1], numpy.frombuffer(array.tobytes()).reshape(3, 2)
        arrays = (array, array.astype(">f4"), array.astype(int), numpy.asfortranarray(array), backwards, fixed)
        tensors = (nn.Parameter(torch.tensor(ROWS)), torch.tensor(ROWS).bfloat16(), list(torch.tensor(ROWS)))
        for matrix in (ROWS, list(array), *arrays, *tensors):
            self.assert_are_rows(matrix)

    def test_columns_of_any_kind(self):
        colour = enum.Enum("Colour", {"RED": "red"}, type=str)
        fields = {
            "a": torch.tensor([0.5, torch.nan, 2]),
            "b": numpy.array([True, False, True]),
            "c": (colour.RED, numpy.str_("007"), None),
            "d": [numpy.array(["x", "y"]), None, ()],
            "e": [[], [], []],
            "f": [2**53, 0.1, numpy.int8(-1)],
        }
        expected = [[0.5, None, 2], [True, False, True], ["red", "007", None], [["x", "y"], None, []], [[], [], []]]
        self.assertEqual(list(self.fields_of(fields).values()), [*expected, [2**53, 0.1, -1]])

    @unittest.skipUnless(importlib.util.find_spec("pandas"), "needs pandas")
    def test_pandas(self):
        import pandas

        for matrix in (pandas.DataFrame(ROWS), pandas.DataFrame(ROWS).convert_dtypes(), pandas.Series(ROWS)):
            self.assert_are_rows(matrix)
        columns = {"n": [1, None, 3], "b": [None, True, False], "s": ["a", None, "b"], "l": [["a"], None, []]}
        frame = pandas.DataFrame(columns, index=[2, 0, 1])
        for fields in (frame, frame.convert_dtypes(), dict(frame.astype({"s": "category"}).items())):
            self.assertEqual(self.fields_of(fields), columns)
        dates = pandas.Series(pandas.date_range("2020", periods=3))
        self.path.write_text("before")
        self.refused("holds times", None, vectors={"v": ROWS}, fields={"v": {"at": dates}})

    def test_refusals(self):
        self.refused("pass None and give matrices", None)
        self.refused("must be a dict of matrices", None, vectors=numpy.array(ROWS))
        self.refused("no table or tensor of the model has, got 'weight'", nn.Embedding(2, 2), vectors={"weight": ROWS})
        for message, matrix in {
            "rows of one length": [[1], [1, 2]],
            "a row for each id": [1, 2],
            "matrix of numbers": [["1"]],
            "row 1 holds NaN": [[1], [numpy.nan]],
        }.items():
            self.refused(f"'v'.*{message}", None, vectors={"v": matrix})
        for message, fields in {
            "field 'a': expected 3 values, one for each id, got 2": {"a": [1, 2]},
            "row 0 has a number and row 2 has a boolean": {"a": [1, None, True]},
            "row 1 has 9007199254740993": {"a": [0, 2**53 + 1, 0]},
            r"row 0 must have a number.*got \[1\]": {"a": [[1], [], []]},
            "a list with a value for each id, got str": {"a": "abc"},
            "holds times": {"a": numpy.zeros(3, "M8[ns]")},
            r"does not start with \$": {"$or": [1, 2, 3]},
            "the limit is 256": {f"{at}": [1, 2, 3] for at in range(257)},
            "dict of columns": [1, 2, 3],
        }.items():
            self.refused(f"table 'v': .*{message}", None, vectors={"v": ROWS}, fields={"v": fields})
