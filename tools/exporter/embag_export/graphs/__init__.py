"""Turns a model's `forward` into a graph of docs/graphs.md. `capture.py` has the steps in order."""
