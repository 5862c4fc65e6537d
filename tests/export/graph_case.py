"""What the checks of graphs share."""

import torch
from embag_export import export
from embag_export.graphs.interpreter import interpret
from export_case import ExportCase
from exported import manifest_of, named_outputs, unpack_tables_into
from safetensors.torch import load_file
from torch import nn


class Lambda(nn.Module):
    """A model of one input or more, whose function is given the model first."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x, y=None, z=None):
        return self.function(self, *(value for value in (x, y, z) if value is not None))


class GraphCase(ExportCase):
    def graph_of(self, model, *example_inputs, **options):
        export(model, self.path, example_inputs=example_inputs, **options)
        return manifest_of(self.path)["graph"]

    def ops_of(self, model, *example_inputs, **options):
        return [node["op"] for node in self.graph_of(model, *example_inputs, **options)["nodes"]]

    def assert_runs_as(self, model, *arguments, tolerance=1e-5):
        """The file must give the model's outputs on inputs that the exporter has not seen."""
        manifest = manifest_of(self.path)
        tensors = [part for value in arguments for part in (value.values() if isinstance(value, dict) else [value])]
        inputs = dict(zip(manifest["graph"]["inputs"], tensors, strict=True))
        actual = interpret(manifest["graph"], manifest["tables"], load_file(self.path), inputs)
        unpack_tables_into(model, self.path)
        with torch.no_grad():
            expected = named_outputs(model(*arguments))
        for got, wanted in zip(actual, expected.values(), strict=True):
            wanted = wanted.float()
            bound = tolerance * float(wanted.nan_to_num(0, 0, 0).abs().max())
            self.assertEqual(got.shape[1:], wanted.shape[1:])
            torch.testing.assert_close(got.expand_as(wanted), wanted, rtol=0, atol=bound, equal_nan=True)

    def assert_family_runs(self, family):
        """When it is exported from one sample."""
        self.graph_of(family.model, *family.inputs(1).values(), **family.options)
        self.assert_runs_as(family.model, *family.inputs(50).values(), tolerance=0.03 if family.is_int8 else 1e-5)
