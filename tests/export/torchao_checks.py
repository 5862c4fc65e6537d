"""Models that torchao has quantized. torchao.test.js runs this."""

import unittest

import torch
from export_case import ExportCase
from torch import nn
from torchao import quantization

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


class TorchaoTest(ExportCase):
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


if __name__ == "__main__":
    unittest.main(warnings="ignore")
