"""Writes fixtures/rows.safetensors: an embag file made by Python alone, with what PyTorch computes from its tables.

Run `make fixtures`.
"""

import json
from pathlib import Path

import torch
from oracle import CODE_BITS, greedy_error, operator
from safetensors.torch import save_file
from torch.nn import functional

VERSION = "2.14.1"
assert torch.__version__.startswith(VERSION), f"the fixtures are pinned to PyTorch {VERSION}"
torch.manual_seed(1)


def trained(rows, dim):
    return torch.randn(rows, dim) * (0.5 * torch.randn(rows, 1)).exp()


def dwarfed():
    weights = trained(12, 36) * 1e-3
    weights[0] *= 1e6
    return weights


CASES = {
    "ordinary": trained(40, 68),
    "narrow": trained(40, 4),
    # At 4 and 2 bits these give subnormal and negative scales.
    "constant": torch.tensor([0, 0.1, 0.3, -0.1, -0.3, 1, 1000.3, 1e-6, 60000]).unsqueeze(1).repeat(1, 20),
    "tiny": torch.randn(14, 20) * torch.tensor([1e-3, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9, 1e-30] * 2).unsqueeze(1),
    "offset": torch.randn(12, 20) * 1e-3 + torch.randn(12, 1) * 100,
    "huge": (torch.rand(8, 20) - 0.5) * 120000,
    "ties": torch.cat([torch.randint(0, 511, (12, 18)) / 2, torch.tensor([[0.0, 255.0]]).repeat(12, 1)], dim=1),
    "dwarfed": dwarfed(),
}

tensors, entries = {}, []
for case, weights in CASES.items():
    rows, dim = weights.shape
    lengths = torch.tensor([1, 0, 2, 20, 33, 700])
    ids = torch.randint(1, rows, (int(lengths.sum()),), dtype=torch.int32)
    ids[[5, 400]] = 0
    offsets = (lengths.cumsum(0) - lengths).int()
    factors = torch.randn(len(ids))
    mapping = torch.randint(-1, rows, (rows,), dtype=torch.int32)
    given = {"weights": weights, "ids": ids, "offsets": offsets, "factors": factors, "mapping": mapping}
    tensors |= {f"{case}/{name}": value for name, value in given.items()}
    tensors[f"{case}/half"] = weights.half()

    for bits in CODE_BITS:
        packed = operator(bits, "prepack")(weights)
        unpacked = operator(bits, "unpack")(packed)
        pool = operator(bits, "rowwise_offsets")
        # The quantized operators only sum, so the float operator is the oracle for the other modes.
        results = {
            "unpacked": unpacked,
            "sum": pool(packed, ids, offsets),
            "weighted": pool(packed, ids, offsets, per_sample_weights=factors),
            "pruned": pool(packed, ids, offsets, pruned_weights=True, compressed_indices_mapping=mapping),
            "mean": functional.embedding_bag(ids, unpacked, offsets, mode="mean", padding_idx=1),
            "max": functional.embedding_bag(ids, unpacked, offsets, mode="max", padding_idx=1),
        }
        tensors |= {f"{case}/{bits}/{name}": value for name, value in results.items()}
        tensors[f"{case}/{bits}"] = packed
        entries.append({"name": f"{case}/{bits}", "bits": bits, "dim": dim})

for case, weights in {"normal": trained(150, 64), "heavy": torch.distributions.StudentT(3.0).sample((150, 64))}.items():
    tensors[f"greedy/{case}"] = weights
    tensors[f"greedy/{case}/errors"] = torch.stack([greedy_error(bits, weights) for bits in (4, 2)])

metadata = {"embag": json.dumps({"version": 1, "tables": entries})}
save_file(tensors, Path(__file__).parent / "fixtures/rows.safetensors", metadata)

# Every code of each narrow type of float, and its value.
NARROW = {
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "F8_E4M3": torch.float8_e4m3fn,
    "F8_E5M2": torch.float8_e5m2,
    "F8_E4M3FNUZ": torch.float8_e4m3fnuz,
    "F8_E5M2FNUZ": torch.float8_e5m2fnuz,
    "F8_E8M0": torch.float8_e8m0fnu,
}
narrow = {"complex": torch.tensor([1 + 2j, 3 - 4j], dtype=torch.complex64)}
for name, dtype in NARROW.items():
    # Of the 16-bit codes: every exponent, with the least and the greatest mantissas.
    codes = (torch.arange(512)[:, None] * 128 + torch.tensor([0, 1, 127])).flatten().to(torch.int16)
    narrow[name] = codes.view(torch.uint16) if dtype.itemsize == 2 else torch.arange(256).to(torch.uint8)
    narrow[f"{name}/values"] = narrow[name].view(dtype).float()
save_file(narrow, Path(__file__).parent / "fixtures/narrow.safetensors")
