"""Reads an exported file back, without the exporter's help."""

import json

import torch
from safetensors import safe_open
from safetensors.torch import load_file

UNPACKERS = {8: "embedding_bag_byte_unpack", 4: "embedding_bag_4bit_unpack", 2: "embedding_bag_2bit_unpack"}


def manifest_of(path):
    with safe_open(path, "pt") as file:
        return json.loads(file.metadata()["embag"])


def unpack_tables_into(model, path):
    """Overwrites the model's float tables with what PyTorch unpacks from the file."""
    tensors = load_file(path)
    for table in manifest_of(path)["tables"]:
        rows, bits = tensors[table["name"]], table["bits"]
        rows = getattr(torch.ops.quantized, UNPACKERS[bits])(rows) if bits in UNPACKERS else rows
        for name, weight in model.named_parameters():
            if name == f"{table['name']}.weight" or name.endswith(f"embedding_bags.{table['name']}.weight"):
                weight.data.copy_(rows[:, : table["dim"]])


def named_outputs(result):
    if isinstance(result, tuple):
        return {f"output{at}": tensor for at, tensor in enumerate(result)}
    return result if isinstance(result, dict) else {"output": result}
