"""Tables with labels, and each one's labels as embag spells them."""

import enum
from itertools import count, islice

import numpy
import torch
from export_case import export_to_new_file
from exported import manifest_of
from safetensors.torch import load_file
from torch import nn

cases = {}


def add(name, labels, dtype, spelled=None, **options):
    spelled = spelled or [str(label) for label in (labels.tolist() if hasattr(labels, "tolist") else labels)]
    rows = 2 if "mappings" in options else len(spelled)
    path = export_to_new_file(nn.ModuleDict({"__proto__": nn.Embedding(rows, 1)}), labels=labels, **options)
    manifest, tensors = manifest_of(path), load_file(path)
    assert tensors["__proto__.labels"].dtype == dtype, name
    assert manifest["version"] == (1 if dtype == torch.uint8 else 2), name
    assert manifest["indexes"] == {"__proto__": "__proto__.index"}, name
    cases[name] = {"path": path, "labels": spelled}
    return tensors["__proto__.index"].tolist()


def mix(x):
    x %= 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def with_home(home, slots):
    """The integers that the specification sends to one slot, with a seed of 0."""
    return (label for label in count() if (mix(8 + mix(label + (mix(1) | 1))) >> 32) * slots >> 32 == home)


def strings():
    add("one string", [""], torch.uint8)
    add("strings of every length", ["x" * length for length in (*range(40), 10_000)], torch.uint8)
    add("every UTF-16 code unit", [chr(code) for code in range(2**16)], torch.uint8)
    add("JSON's own marks", ['","', "\\", '\\"', "\\n", "\n", "[", "]", "\\ud800", "\x7f\u2028\U0001f600"], torch.uint8)
    high, low = chr(0xD83D), chr(0xDE00)
    add("surrogates", [high, low, high + low, low + high, high * 2 + low, "\\" + high, "\ufeff"], torch.uint8)
    add("a character, and its two halves", ["\U0001f600", high + low, "a"], torch.uint8)
    add("many repeats of a string", ["a", *["unknown label"] * 100_000, "b", "c", "b"], torch.uint8)
    add("a numpy array of strings", numpy.array(["a", "bc"]), torch.uint8)
    add("strings for a mapping's ids", list("abc"), torch.uint8, mappings=[1, -1, 0])
    add("strings and integers", ["a", 7, numpy.int8(-1), 2**70], torch.uint8)
    add("integers of both types", [-1, 2**63], torch.uint8)
    add("an integer of neither type", [0, 2**64], torch.uint8)
    add("an enum of strings", enum.Enum("Genre", {"A": "a", "B": "b"}, type=str), torch.uint8, ["a", "b"])


def integers():
    add("signed integers", [0, -1, 2**63 - 1, -(2**63), 2**53 + 1], torch.int64)
    add("unsigned integers", [0, 2**63, 2**64 - 1], torch.uint64)
    add("a range", range(70_000), torch.int64)
    add("many repeats of an integer", [1, *[0] * 100_000, 2], torch.int64)
    add("numpy's scalars", [numpy.uint64(2**64 - 1), numpy.int8(3), 4], torch.uint64)
    add("a list of tensors", list(torch.tensor([5, 6])), torch.int64, ["5", "6"])
    for dtype in ("int8", "uint8", ">i4", "uint64", "object"):
        add(f"a numpy array of {dtype}", numpy.arange(9).astype(dtype)[::-2], torch.int64)
    add("a numpy array that needs U64", numpy.array([2**63, 1], "uint64"), torch.uint64)
    for dtype in (torch.uint8, torch.int32, torch.int64):
        add(f"a tensor of {dtype}", torch.arange(9, dtype=dtype)[::2], torch.int64)
    add("a tensor that needs U64", torch.tensor([-1, 1]).view(torch.uint64), torch.uint64)


def crowds():
    labels = [*islice(with_home(40, 41), 10), *islice(with_home(0, 41), 10)]
    assert add("slots that go round the end", labels, torch.int64)[1] == 0
    assert add("as many with one home as fit", list(islice(with_home(200, 257), 128)), torch.int64)[1] == 0
    assert add("too many with one home", list(islice(with_home(200, 259), 129)), torch.int64)[1] != 0


def beside_a_graph():
    path = export_to_new_file(nn.Embedding(3, 2), example_inputs=(torch.tensor([1]),), labels=[30, 20, 10])
    cases["the table of a graph"] = {"path": path, "labels": ["30", "20", "10"]}


def export_all():
    for group in (strings, integers, crowds, beside_a_graph):
        group()
