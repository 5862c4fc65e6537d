"""Prints each query's true best rows as JSON: `nearest.py FILE DIM ROWS QUERIES K`. The queries end the file."""

import json
import sys

import numpy as np

path, (dim, rows, queries, k) = sys.argv[1], map(int, sys.argv[2:])
vectors = np.memmap(path, np.float32, "r").reshape(-1, dim)
scores = vectors[-queries:] @ vectors[:rows].T
print(json.dumps([np.argpartition(-each, k)[:k].tolist() for each in scores]))
