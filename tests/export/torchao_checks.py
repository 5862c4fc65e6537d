"""Models that torchao has quantized."""

import torch
from exported import manifest_of
from families import FAMILIES, Thumbnails, thumbnail_inputs
from graph_case import GraphCase
from safetensors.torch import load_file
from torch import nn
from torchao import quantization
from torchao.quantization.pt2e import observer, quantize_pt2e, quantizer

CONFIGS = [
    quantization.Int8WeightOnlyConfig(),
    quantization.Int8DynamicActivationInt8WeightConfig(),
    quantization.IntxWeightOnlyConfig(torch.int4),
    quantization.Float8WeightOnlyConfig(),
]


def quantized(config, kind=nn.Linear):
    model = nn.Sequential(nn.Embedding(10, 32), nn.Linear(32, 32))
    quantization.quantize_(model, config, lambda module, _: isinstance(module, kind))
    return model


class Everything(quantizer.Quantizer):
    """Quantizes around every operator that has an int8 node, to signed codes, as the quantizers for phones do."""

    OPERATORS = ("conv2d", "linear", "add", "upsample_nearest2d", "flatten")

    def annotate(self, model):
        codes = quantizer.QuantizationSpec(torch.int8, observer.MinMaxObserver, -128, 127, torch.per_tensor_affine)
        weights = quantizer.QuantizationSpec(torch.int8, observer.MinMaxObserver, -127, 127, torch.per_tensor_symmetric)
        for node in model.graph.nodes:
            if str(node.target).startswith(tuple(f"aten.{name}." for name in self.OPERATORS)):
                inputs = {source: weights if source.op == "get_attr" else codes for source in node.all_input_nodes[:2]}
                is_followed_by_relu = any("relu" in str(user.target) for user in node.users)
                output = None if is_followed_by_relu else codes
                node.meta["quantization_annotation"] = quantizer.QuantizationAnnotation(inputs, output, _annotated=True)
        return model

    def validate(self, model):
        return None


class TorchaoTest(GraphCase):
    def test_quantized_layers_are_saved_as_the_floats_that_they_stand_for(self):
        for config in CONFIGS:
            model = quantized(config)
            saved = self.exported(model)
            self.assertEqual(set(saved), {"0", "1.weight", "1.bias"})
            torch.testing.assert_close(
                saved["1.weight"].T + saved["1.bias"], model[1](torch.eye(32)), rtol=0, atol=2e-3
            )

    def test_a_quantized_embedding_is_a_table(self):
        model = quantized(quantization.IntxWeightOnlyConfig(torch.int4), nn.Embedding)
        torch.testing.assert_close(self.exported(model, bits=32)["0"], model[0](torch.arange(10)))

    def test_quantized_layers_run_in_a_graph(self):
        for config in CONFIGS:
            model = quantized(config)
            self.assertEqual(self.ops_of(model, torch.tensor([1, 2])), ["embedding", "linear"])
            self.assertEqual(set(load_file(self.path)), {"0", "1.weight", "1.bias"})
            self.assert_runs_as(model, torch.arange(10), tolerance=0.02)

    def test_pt2e_for_x86(self):
        self.assert_family_runs(FAMILIES["int8-pt2e"]())
        nodes = manifest_of(self.path)["graph"]["nodes"]
        self.assertEqual([node["table"] for node in nodes if node["op"] == "embedding"], ["users"])

    def test_pt2e_keeps_its_codes_and_scales(self):
        example = tuple(thumbnail_inputs(64).values())
        program = torch.export.export(Thumbnails().eval(), example, dynamic_shapes=[{0: torch.export.Dim.AUTO}] * 2)
        prepared = quantize_pt2e.prepare_pt2e(program.module(), Everything())
        prepared(*example)
        model = quantize_pt2e.convert_pt2e(prepared)
        nodes = self.graph_of(model, *example)["nodes"]
        ops = [node["op"] for node in nodes if "scale" in node and node["op"] != "quantize"]
        self.assertEqual(ops, ["conv2d", "conv2d", "add", "linear", "linear"])
        self.assertIn("upsampleNearest2d", [node["op"] for node in nodes])
        tensors, state = load_file(self.path), model.state_dict()
        scales = {node.args[1] for node in model.graph.nodes if "quantize_per_tensor" in str(node.target)}
        for node in (node for node in nodes if "weight" in node):
            self.assertTrue(tensors[node["weight"]["data"]].equal(state[node["weight"]["data"]]))
            self.assertLessEqual({node["scale"], node["weight"]["scale"]}, scales)
        self.assert_runs_as(model, *thumbnail_inputs(50).values(), tolerance=0.03)
