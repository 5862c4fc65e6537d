"""Builds int8 nodes.

A quantized tensor is traced as the floats that it stands for, and each operator as a float one. Where its operands are
codes and its result is quantized again, the int8 node takes the place of those three steps.
"""

from __future__ import annotations

from .nodes import FLOAT, Encoding, Node, beneath, reshape


def codes_of(node: Node) -> Node | None:
    """The codes that these floats were decoded from, if any."""
    source = beneath(node)
    return reshape(source.inputs[0], node.shape) if source.op == "dequantize" else None


def dequantize(codes: Node) -> Node:
    return Node("dequantize", (codes,), codes.shape, FLOAT)


def either(floats: Node, int8: Node) -> Node:
    """For an operator that only the int8 nodes have: `floats` computes it, unless its result is quantized."""
    return Node("either", (reshape(floats, int8.shape),), int8.shape, FLOAT, {"int8": int8})


def quantize(node: Node, encoding: Encoding) -> Node:
    if (codes := codes_of(node)) and codes.dtype == encoding:
        return codes
    fields = {**encoding.fields(), "dtype": encoding.dtype}
    return _fused(beneath(node), encoding) or Node("quantize", (node,), node.shape, encoding, fields)


def _fused(node: Node, encoding: Encoding) -> Node | None:
    relu = {"relu": True} if node.op == "relu" else {}
    node = beneath(node.inputs[0]) if relu else node
    node = node.fields["int8"] if node.op == "either" else node
    operands = [codes_of(operand) for operand in node.inputs]
    if not all(codes and codes.dtype.dtype == encoding.dtype for codes in operands):
        return None
    is_layer = node.op in ("linear", "conv2d") and node.fields["weight"].codes is not None
    if is_layer or (node.op == "add" and operands[0].shape == operands[1].shape):
        return Node(node.op, tuple(operands), node.shape, encoding, {**node.fields, **encoding.fields(), **relu})
    return None
