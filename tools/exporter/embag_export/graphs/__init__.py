"""Turns a model's `forward` into a graph of docs/graphs.md. `capture.py` has the steps in order.

Imports point one way: capture → tracer → rules → trace → nodes, running. `writing` turns the nodes into plain data, and
`proof` runs that in `interpreter`, beside the model.
"""
