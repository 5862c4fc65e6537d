"""Exports the models of some modules into the working folder: write_cases.py MODULE...

cases.json then has what each module's `export_all` put in its `cases`.
"""

import json
import sys
from importlib import import_module
from pathlib import Path

import torch

modules = list(map(import_module, sys.argv[1:]))
for module in modules:
    torch.manual_seed(0)
    module.export_all()
Path("cases.json").write_text(json.dumps([module.cases for module in modules]))
