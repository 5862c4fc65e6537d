"""Refuses a graph that is too large for embag to compile. docs/limits.md lists the limits."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..errors import ExportError
from .nodes import FLOAT, Node

MAX_AXES = 8
MAX_ENTRIES = 4096
MAX_OPERANDS = 16384
MAX_SAMPLE_VALUES = 2**28
MAX_FLOAT_INPUTS = 65536
MAX_CHANNELS = 2**20
MAX_WEIGHTS = 2**27


def _check(count: int, limit: int, subject: str, unit: str, advice: str = "") -> None:
    if count > limit:
        raise ExportError(f"{subject} has {count:,} {unit}, and the limit is {limit:,}{advice}")


def check_node(node: Node) -> None:
    subject = f"the graph's {node.op} node"
    _check(len(node.shape) + 1, MAX_AXES, subject, "axes")
    _check(node.size, MAX_SAMPLE_VALUES, subject, "values in one sample")
    _check(len(node.inputs), MAX_ENTRIES, subject, "operands")
    _check(len(node.fields.get("indices", ())), MAX_CHANNELS, subject, "indices")
    if "weight" in node.fields:
        weight = node.fields["weight"].floats
        subject = f"a {node.op} layer with a weight of {list(weight.shape)}"
        _check(len(weight), MAX_CHANNELS, subject, "outputs")
        _check(weight.numel(), MAX_WEIGHTS, subject, "weights")
        if node.dtype == FLOAT:
            _check(weight.shape[1], MAX_FLOAT_INPUTS, subject, "inputs", "; for sparse inputs, use an EmbeddingBag")


def check_graph(graph: Mapping[str, Any]) -> None:
    nodes, advice = graph["nodes"], "; a loop or a recurrent layer adds its nodes again for each step"
    _check(len(nodes), MAX_ENTRIES, "the graph", "nodes", advice)
    operands = sum(len(node.get("inputs", ())) + ("input" in node) for node in nodes)
    _check(operands, MAX_OPERANDS, "the graph", "operands", advice)
    # Each output is a node, so the limit on nodes covers them.
    _check(len(graph["inputs"]), MAX_ENTRIES, "the graph", "inputs")
