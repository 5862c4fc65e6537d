"""What the exporter refuses of tables and options, and how it writes a file."""

import copy
import os
import resource
import stat
import tracemalloc
from types import SimpleNamespace
from unittest import mock

import numpy
import torch
from embag_export import ExportError, export
from embag_export.graphs.interpreter import interpret
from embag_export.tables import CHUNK_VALUES, is_loadable
from export_case import ExportCase
from exported import manifest_of
from safetensors.torch import load_file
from torch import nn
from torch.ao import quantization
from torch.ao.nn import qat, quantized
from torch.ao.nn.intrinsic.quantized.dynamic import LinearReLU


def table(value=1.0, at=(2, 1), dtype=torch.float32):
    module = nn.Embedding(4, 4, dtype=dtype)
    module.weight.data[at] = value
    return module


def quantized_bag(dim=4, mode="sum", qconfig=quantization.float_qparams_weight_only_qconfig):
    module = nn.EmbeddingBag(4, dim, mode=mode)
    module.qconfig = qconfig
    bag = quantized.EmbeddingBag.from_float(module)
    bag.mode = mode  # PyTorch 2.3 forgets it.
    return bag


def beside(**modules):
    return nn.ModuleDict({"t": table(), **modules})


class Scaled(nn.Embedding):
    def forward(self, ids):
        return 2 * super().forward(ids)


class Adapted(nn.Module):
    """It merges an adapter into its table, and cools its scores, outside training."""

    def __init__(self):
        super().__init__()
        self.table, self.norm = nn.Embedding(5, 4), nn.BatchNorm1d(4)
        self.adapter, self.gain = nn.Parameter(torch.randn(5, 4) * 100), nn.Parameter(torch.ones(4))
        self.settings = SimpleNamespace(temperature=2)

    def train(self, mode=True):
        if mode != self.training:
            self.table.weight.data += -self.adapter.data if mode else self.adapter.data
            self.gain.data = self.gain.data * (1 / 3 if mode else 3)
            self.settings.temperature = 2 if mode else 1
        return super().train(mode)

    def forward(self, ids):
        return self.norm(self.table(ids)) * self.gain / self.settings.temperature


class ExportTest(ExportCase):
    def test_weights_that_are_not_finite(self):
        for bits in (8, 4, 2, 16, 32):
            for value in (torch.nan, torch.inf, -torch.inf):
                self.refused("table 'weight': row 2 holds NaN, infinity", table(value), bits=bits)
        self.refused("row 2 holds .* beyond float32", table(1e39, dtype=torch.float64))

    def test_weights_that_overflow(self):
        for bits in (4, 2, 16):
            for value in (-7e4, 1e7):
                self.refused(f"row 2 has values too large for {bits} bits; use bits=8", table(value), bits=bits)
        self.refused("row 2 .* use bits=32", table(torch.tensor([3e38, -3e38, 0, 0]), at=2))

    def test_a_table_of_several_chunks(self):
        weight = torch.randn(2 * CHUNK_VALUES // 64 + 3, 64)
        module = nn.Embedding.from_pretrained(weight)
        for bits, name in {8: "byte", 4: "4bit", 2: "2bit"}.items():
            expected = getattr(torch.ops.quantized, f"embedding_bag_{name}_prepack")(weight)
            self.assertTrue(self.exported(module, bits=bits)["weight"].equal(expected))
        self.path.write_text("before")
        weight[-2, 5] = torch.nan
        self.refused(f"row {len(weight) - 2} holds NaN", module)

    def test_sizes(self):
        self.refused("it is empty", nn.Embedding(0, 4))
        self.refused("it is empty", nn.Embedding(4, 0))
        self.refused("the limit is 65536", nn.Embedding(1, 65537))
        self.refused("can have labels", nn.Embedding.from_pretrained(torch.zeros(2**24 + 1, 1)), bits=16, labels=[])
        self.refused("2,147,483,648 rows", nn.Embedding.from_pretrained(torch.zeros(1, 1).expand(2**31, -1)))

    def test_what_load_has_room_for(self):
        # As in tests/cli/limits.test.js, where `load` itself decides.
        self.assertTrue(is_loadable(torch.empty(4_189_118, 256, device="meta"), None))
        self.assertFalse(is_loadable(torch.empty(4_189_119, 256, device="meta"), None))
        self.assertFalse(is_loadable(torch.empty(4_189_118, 256, device="meta"), torch.empty(256, dtype=torch.int32)))

    @mock.patch("embag_export.tables.MAX_LOADED_BYTES", 50)
    def test_a_table_too_large_to_load(self):
        module = table()
        self.refused("its graph could not run", module, example_inputs=(torch.tensor([1]),), bits=32)
        with self.assertWarnsRegex(UserWarning, "table 'weight': it takes 64 bytes.* embag/remote") as caught:
            export(module, self.path, bits=32)
        self.assertEqual(caught.filename, __file__)
        self.assertTrue(load_file(self.path)["weight"].equal(module.weight))

    def test_writing_copies_no_table(self):
        module = nn.Embedding(4096, 256)
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        export(module, self.path, bits=32)
        self.assertLess(tracemalloc.get_traced_memory()[1], module.weight.nbytes / 2)

    def test_the_model_is_not_changed(self):
        module = nn.Embedding(4, 8, max_norm=0.1)
        before = module.weight.clone()
        self.exported(module, bits=32)
        self.assertTrue(module.weight.equal(before))

    def test_a_model_that_overrides_train(self):
        model, ids = Adapted(), torch.arange(5)
        model.norm.eval()
        state, served = copy.deepcopy(model.state_dict()), copy.deepcopy(model).eval()
        tensors = self.exported(model, bits=32, example_inputs=(ids,))
        manifest = manifest_of(self.path)
        self.assertTrue(tensors["table"].equal(served.table.weight))
        (output,) = interpret(manifest["graph"], manifest["tables"], tensors, {"ids": ids})
        torch.testing.assert_close(output, served(ids))

        torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
        self.assertEqual([module.training for module in model.modules()], [True, True, False])
        self.assertEqual(model.settings.temperature, 2)

    def test_a_training_loop_that_is_named_train_is_not_run(self):
        class Trainer(nn.Sequential):
            def train(self, loader, epochs):
                raise AssertionError

        model = Trainer(nn.Embedding(2, 2), nn.Dropout())
        self.assertIn("0", self.exported(model, example_inputs=(torch.tensor([1]),)))
        self.assertTrue(model[1].training)

    def test_parametrizations_are_read_as_in_inference(self):
        module = nn.Embedding(4, 8)
        weight = module.weight.clone()
        nn.utils.parametrize.register_parametrization(module, "weight", nn.Dropout())
        self.assertTrue(self.exported(module, bits=32)["weight"].equal(weight))
        self.assertTrue(all(part.training for part in module.modules()))

    def test_modules_whose_rows_are_not_their_output(self):
        self.refused(r"module 's': Scaled has a forward.* exclude=\['s'\]", beside(s=Scaled(2, 2)))
        fake = qat.Embedding(2, 2, qconfig=quantization.default_embedding_qat_qconfig)
        self.refused("has a forward", fake)
        patched = table()
        patched.forward = lambda ids: 2 * patched.weight[ids]
        self.refused("has a forward", patched)
        self.refused("has a forward", type("Called", (nn.Embedding,), {"__call__": Scaled.forward})(2, 2))
        for register in (nn.Module.register_forward_hook, nn.Module.register_forward_pre_hook):
            module = table()
            register(module, print)
            self.refused("forward hook", module)
        self.assertEqual(set(self.exported(beside(s=Scaled(2, 2)), exclude=["s"])), {"t", "s.weight"})

    def test_models_without_readable_tables(self):
        self.refused("must be an nn.Module, got OrderedDict", table().state_dict())
        self.refused("Linear has no nn.Embedding", nn.Linear(2, 2))
        self.refused("meta device", nn.Embedding(2, 2, device="meta"))
        self.refused("must hold floats", nn.Embedding.from_pretrained(torch.ones(2, 2, dtype=torch.int8)))
        self.refused("TorchScript", beside(s=torch.jit.script(table())))

    def test_quantized_modules(self):
        odd = quantized_bag(dim=5, qconfig=quantization.float_qparams_weight_only_qconfig_4bit)
        self.refused("odd dim 5", odd)
        self.refused("already quantized to 8 bits", quantized_bag(), bits={"weight": 4})
        pruned = quantized_bag()
        pruned.pruned_weights = True
        self.refused("it is pruned", pruned)
        with self.assertWarnsRegex(UserWarning, "sums in spite of mode='mean'") as caught:
            export(quantized_bag(mode="mean"), self.path)
        self.assertIn(__file__, [warning.filename for warning in caught.warnings])

    def test_arguments(self):
        for bits in (3, "8", 8.0, None, {"weight": 0}):
            self.refused("bits must be 8, 4, 2, 16 or 32", table(), bits=bits)
        self.refused(r"bits: no table is named 'x'; the tables are \['t'\]", beside(), bits={"x": 4})
        self.refused("no module 'x'", beside(), exclude=["x"])
        self.refused("reserved", table(), metadata={"embag": ""})
        self.refused("must be strings", table(), metadata={"epoch": 3})
        for name, value in {"metadata": ["a"], "exclude": nn.Identity(), "tensors": ["weight"]}.items():
            self.refused(f"{name} must be .*, got {type(value).__name__}", table(), **{name: value})
        self.refused("a mapping must be a list of rows", table(), mappings=["a", "b"])
        with self.assertRaisesRegex(ExportError, "path must be a string or a Path, got NoneType"):
            export(table(), None)
        self.refused("reserves the name", nn.ModuleDict({"__metadata__": table()}))

    def test_arguments_in_other_forms(self):
        for exclude in ("other", iter(["other"])):
            self.assertEqual(set(self.exported(beside(other=table()), exclude=exclude)), {"t", "other.weight"})
        (entry,) = export(nn.Embedding(2, 2, padding_idx=numpy.int64(1)), self.path, labels=numpy.array(["a", "b"]))
        self.assertEqual(entry["paddingIndex"], 1)

    def test_labels(self):
        self.refused("expected 4 labels, one for each id, got 3", table(), labels=list("abc"))
        self.refused("expected 2 labels", table(), labels=list("abcd"), mappings=[3, 0])
        for label, shown in {True: "bool True", 7.0: "float 7.0", None: "NoneType", b"b": "bytes"}.items():
            message = rf"labels\[1\] must be a string or an integer, got the {shown}"
            self.refused(message, table(), labels=[0, label, 2, 3])
        for ones in (numpy.ones(4), torch.ones(4)):
            self.refused("got the float 1.0", table(), labels=ones)
            for truths in (ones > 0, list(ones > 0)):
                self.refused("got the bool True", table(), labels=truths)
        self.refused(r"one axis, got the shape \[4, 1\]", table(), labels=torch.arange(4)[:, None])
        self.refused("dict by table name", beside(u=table()), labels=list("abcd"))
        for unordered in ("abcd", b"abcd", set("abcd"), {"a": 3, "b": 2, "c": 1, "d": 0}):
            self.refused("in the order of the ids", beside(), labels={"t": unordered})

    def test_mappings(self):
        self.refused(r"mapping\[1\] must be -1 or a row below 4, got 4", table(), mappings=[0, 4])
        self.refused("got -2", table(), mappings=[-2])
        self.refused("got 4294967296", table(), mappings=[2**32])
        self.refused("int32 or int64", table(), mappings=[0.5])
        self.refused("padding_idx", nn.Embedding(2, 2, padding_idx=0), mappings=[1, 0])
        saved = self.exported(table(), mappings=[0], labels=list("abcd"))
        self.assertEqual(set(saved), {"weight", "weight.labels", "weight.index"})

    def test_an_index_takes_a_free_name(self):
        model = beside()
        model.t.register_buffer("index", torch.ones(1))
        self.assertEqual(self.exported(model, labels=range(4))["t.index"].tolist(), [1])
        self.assertEqual(manifest_of(self.path)["indexes"], {"t": "t.index_"})

    def test_quantized_dense_layers_are_saved_as_the_floats_that_they_stand_for(self):
        model = quantization.quantize_dynamic(beside(a=nn.Linear(3, 2), b=nn.Linear(3, 2, bias=False)), {nn.Linear})
        model.c = quantized.Conv2d(1, 1, 1)
        model.c.set_weight_bias(torch.quantize_per_tensor(torch.full((1, 1, 1, 1), 1.5), 0.5, 0, torch.qint8), None)
        saved = self.exported(model)
        self.assertEqual(saved["c.weight"].item(), 1.5)
        self.assertTrue(saved["a.weight"].equal(model.a.weight().dequantize()))
        self.assertTrue(saved["a.bias"].equal(model.a.bias()))
        self.assertTrue(saved["b.weight"].equal(model.b.weight().dequantize()))
        self.assertNotIn("b.bias", saved)

    def test_only_static_layers_have_an_output_scale(self):
        model = beside(
            linear=quantized.dynamic.Linear(3, 2),
            halved=quantized.dynamic.Linear(3, 2, dtype=torch.float16),
            fused=LinearReLU(3, 2),
            conv=quantized.dynamic.Conv2d(1, 1, 1),
            static=quantized.Linear(3, 2),
        )
        model.static.scale, model.static.zero_point = 0.25, 3
        saved = {name: value.item() for name, value in self.exported(model).items() if value.dim() == 0}
        self.assertEqual(saved, {"static.scale": 0.25, "static.zero_point": 3})

    def test_compiled_models_keep_their_names(self):
        def build(wrap):
            torch.manual_seed(0)
            dynamic = quantization.quantize_dynamic(nn.Sequential(nn.Linear(2, 2)))[0]
            tower = nn.Sequential(wrap(table()), wrap(nn.Linear(4, 2)), wrap(dynamic))
            return wrap(beside(tower=wrap(tower), other=wrap(table())))

        options = {"bits": {"tower.0": 4}, "labels": {"tower.0": list("abcd")}, "exclude": ["other"]}
        expected = self.exported(build(lambda module: module), **options)
        actual = self.exported(build(torch.compile), **options)
        self.assertEqual(actual.pop("tower.0.index").tolist(), expected.pop("tower.0.index").tolist())
        torch.testing.assert_close(actual, expected, rtol=0, atol=0)
        self.assertEqual(set(self.exported(torch.compile(table()))), {"weight"})

    def test_a_file_with_nothing_new_is_of_version_1(self):
        export(table(), self.path)
        self.assertEqual(manifest_of(self.path)["version"], 1)

    def test_sparse_buffers_are_saved_dense(self):
        model = beside()
        model.register_buffer("graph", torch.eye(3).to_sparse())
        self.assertTrue(self.exported(model)["graph"].equal(torch.eye(3)))

    def test_state_that_the_file_cannot_hold(self):
        self.refused("tensor 'x.weight': it has no values", beside(x=nn.LazyLinear(2)))
        self.refused("cannot read torch.complex64", beside(x=nn.Linear(2, 2, dtype=torch.complex64)))
        recurrent = quantization.quantize_dynamic(beside(x=nn.LSTM(2, 2)), {nn.LSTM})
        self.refused("ScriptObject.* tensors=False", recurrent)
        self.assertEqual(set(self.exported(recurrent, tensors=False)), {"t"})

    def test_a_failed_write_leaves_the_old_file(self):
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        self.addCleanup(resource.setrlimit, resource.RLIMIT_FSIZE, limits)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        with self.assertRaisesRegex(OSError, "too large"):
            export(nn.Embedding(100, 100), self.path)
        self.assert_untouched()

    def test_paths(self):
        for path in (self.folder, self.folder / "missing" / "model.safetensors"):
            with self.assertRaisesRegex(ExportError, "a file in an existing folder"):
                export(table(), path)
        link = self.folder / "link"
        link.symlink_to(self.path)
        export(table(), str(link))
        self.assertTrue(link.is_symlink())
        self.assertIn("weight", load_file(self.path))

    def test_permissions(self):
        self.addCleanup(os.umask, os.umask(0o022))
        self.path.chmod(0o600)
        for path, mode in {self.path: 0o600, self.folder / "new": 0o644}.items():
            export(table(), path)
            self.assertEqual(stat.S_IMODE(path.stat().st_mode), mode)
