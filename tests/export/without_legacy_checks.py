"""Float models export to the same bytes when torch.ao and torch.ops.quantized are gone."""

import sys
import types

import torch
from torch import nn


def awkward_rows():
    """Rows of many sizes, with some that are constant, far from zero, or full of ties."""
    torch.manual_seed(0)
    rows = torch.randn(3000, 24) * torch.logspace(-12, 3, 3000)[:, None]
    rows[::5] += 100 * torch.randn(600, 1)
    rows[::7] = torch.randint(31, (429, 24)) / 2
    rows[::11] = rows[::11, :1].clone()
    rows[0] = 0
    return rows


ROWS = awkward_rows()
OPERATORS = {8: "byte", 4: "4bit", 2: "2bit"}
EXPECTED = {
    bits: getattr(torch.ops.quantized, f"embedding_bag_{name}_prepack")(ROWS) for bits, name in OPERATORS.items()
}

# None in sys.modules makes an import fail.
sys.modules.update({name: None for name in sys.modules if name.startswith(("torch.ao.nn", "torch.ao.quantization"))})
del torch.ao
torch.ops.quantized = types.ModuleType("quantized")

from export_case import ExportCase  # noqa: E402


class WithoutLegacyTest(ExportCase):
    def test_rows_are_packed_byte_for_byte(self):
        for bits, expected in EXPECTED.items():
            rows = self.exported(nn.Embedding.from_pretrained(ROWS), bits=bits)["weight"]
            torch.testing.assert_close(rows, expected, rtol=0, atol=0)

    def test_a_graph_is_exported(self):
        model = nn.Sequential(nn.EmbeddingBag(5, 8), nn.Linear(8, 1))
        self.assertEqual(
            set(self.exported(model, example_inputs=(torch.tensor([[1, 2]]),))), {"0", "1.weight", "1.bias"}
        )
