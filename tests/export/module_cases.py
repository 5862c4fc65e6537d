"""PyTorch modules, with what each of them computes."""

import copy

import torch
from export_case import export_to_new_file
from torch import nn
from torch.ao import quantization
from torch.ao.nn import quantized
from torch.nn.utils import parametrizations, prune

ROWS = 12
BAGS = [[0, 1, 2], [], [3], [11, 3, 3, 10, 5], [4, 6, 7, 8, 9]]
IDS = torch.tensor([row for bag in BAGS for row in bag])
OFFSETS = torch.tensor([0, *map(len, BAGS[:-1])]).cumsum(0)
QCONFIGS = {8: quantization.float_qparams_weight_only_qconfig, 4: quantization.float_qparams_weight_only_qconfig_4bit}

cases = {}


def add(name, model, **options):
    cases[name] = {"path": export_to_new_file(model, **options)}
    return cases[name]


def add_module(name, module, reference=None, **options):
    """Exports a lone module, and only then runs it, since running it may change it."""
    case = add(name, module, **options)
    if isinstance(module, nn.EmbeddingBag | quantized.EmbeddingBag):
        pruning = {"compressed_indices_mapping": options["mappings"]} if "mappings" in options else {}
        case |= {"bags": BAGS, "pooled": module(IDS, OFFSETS, **pruning).flatten().tolist()}
        if isinstance(module, nn.EmbeddingBag):
            return case
        rows = module(IDS, torch.arange(len(IDS)), **pruning)
    else:
        rows = (reference or module)(IDS)
    case |= {"ids": IDS.tolist(), "rows": rows.flatten().tolist()}
    return case


def to_quantized(module, bits):
    module.qconfig = QCONFIGS[bits]
    return getattr(quantized, type(module).__name__).from_float(module)


def float_modules():
    for mode in ("sum", "mean", "max"):
        add_module(f"EmbeddingBag, {mode}", nn.EmbeddingBag(ROWS, 5, mode=mode), bits=32)
        padded = nn.EmbeddingBag.from_pretrained(torch.randn(ROWS, 5), mode=mode, padding_idx=-9)
        add_module(f"EmbeddingBag, {mode}, padding", padded, bits=32)
    add_module("EmbeddingBag, by default", nn.EmbeddingBag(ROWS, 5), bits=32)
    add_module("Embedding, padding", nn.Embedding.from_pretrained(torch.randn(ROWS, 5), padding_idx=3), bits=32)
    add_module("Embedding, max_norm", nn.Embedding(ROWS, 5, max_norm=2), bits=32)
    add_module("EmbeddingBag, max_norm of L1", nn.EmbeddingBag(ROWS, 5, max_norm=3, norm_type=1), bits=32)
    add_module("Embedding, float16", nn.Embedding(ROWS, 5).half(), bits=16)
    add_module("Embedding, bfloat16", nn.Embedding(ROWS, 5).bfloat16(), bits=32)
    add_module("Embedding, float64", nn.Embedding(ROWS, 5).double(), bits=32)
    add_module("Embedding, transposed weight", nn.Embedding.from_pretrained(torch.randn(5, ROWS).T), bits=32)
    add_module("Embedding, parametrized", parametrizations.weight_norm(nn.Embedding(ROWS, 5)), bits=32)
    for name, source, module in [
        ("pruned", "weight_orig", prune.ln_structured(nn.Embedding(ROWS, 5), "weight", amount=0.5, n=2, dim=0)),
        ("weight_norm", "weight_g", nn.utils.weight_norm(nn.Embedding(ROWS, 5))),
    ]:
        getattr(module, source).data *= 2
        add_module(f"Embedding, {name}, trained since its last call", module, bits=32)


def quantized_modules():
    for bits in QCONFIGS:
        for mode in ("sum", "mean"):
            module = nn.EmbeddingBag(ROWS, 6, mode=mode)
            module.weight.data[1], module.weight.data[2] = 0.3, module.weight.data[2] + 50
            add_module(f"quantized EmbeddingBag, {bits} bits, from {mode}", to_quantized(module, bits))
        module = to_quantized(nn.EmbeddingBag(4, 6, mode="sum"), bits)
        module.pruned_weights = True
        mapping = torch.tensor([3, -1, 0, 1, -1, 2, -1, -1, 3, 0, -1, 2], dtype=torch.int32)
        add_module(f"quantized EmbeddingBag, {bits} bits, pruned", module, mappings=mapping)
    add_module("quantized Embedding, 8 bits", to_quantized(nn.Embedding(ROWS, 5), 8))
    # from_float leaves this module reading its 4-bit rows as 8-bit ones, until it is told their type.
    module = to_quantized(nn.Embedding(ROWS, 6), 4)
    working = copy.deepcopy(module)
    working.dtype = torch.quint4x2
    add_module("quantized Embedding, 4 bits", module, reference=working)


def widths():
    for bits in (8, 4, 2, 16):
        for dim in (1, 2, 3, 5, 16, 33):
            module = nn.Embedding(ROWS, dim)
            case = add_module(f"{bits} bits, dim {dim}", module, bits=bits)
            case["packing"] = {"bits": bits, "dim": dim, "weights": module.weight.flatten().tolist()}


def whole_model():
    model = nn.Module()
    model.words = nn.Embedding(3, 4, padding_idx=0)
    model.tower = nn.ModuleDict({"__proto__": nn.EmbeddingBag(5, 6), "7": nn.EmbeddingBag(5, 6, mode="max")})
    model.again = model.words
    model.positions = nn.Embedding(2, 4)
    model.head = nn.Linear(4, 3)
    model.head.weight = model.words.weight
    model.norm = nn.BatchNorm1d(2).bfloat16()
    model.words.register_buffer("labels", torch.tensor([True, False]))
    model.register_buffer("scratch", torch.ones(2), persistent=False)
    case = add(
        "whole model",
        model,
        bits={"words": 32, "tower.7": 2},
        labels={"words": ["", 'caf\u00e9 "\U0001f600"\n', "\ud800"]},
        exclude=["positions"],
        metadata={"trained": "May"},
    )
    case["weights"] = {name: getattr(model, name).weight.flatten().tolist() for name in ("words", "positions")}


def export_all():
    for group in (float_modules, quantized_modules, widths, whole_model):
        group()
