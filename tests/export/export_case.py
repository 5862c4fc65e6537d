"""The files that the Python checks and cases export to."""

import tempfile
import unittest
from itertools import count
from pathlib import Path

import torch
from embag_export import ExportError, export
from safetensors.torch import load_file

_numbers = count()


def export_to_new_file(model, **options):
    path = str(Path(f"{next(_numbers)}.safetensors").resolve())
    export(model, path, **options)
    return path


class ExportCase(unittest.TestCase):
    """It has one file, which a refusal must leave as it was."""

    def setUp(self):
        torch.manual_seed(0)
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.path = self.folder / "model.safetensors"
        self.path.write_text("before")

    def exported(self, model, **options):
        export(model, self.path, **options)
        return {name: tensor.clone() for name, tensor in load_file(self.path).items()}

    def assert_untouched(self):
        self.assertEqual(list(self.folder.iterdir()), [self.path])
        self.assertEqual(self.path.read_text(), "before")

    def refused(self, message, model, **options):
        with self.assertRaisesRegex(ExportError, message):
            export(model, self.path, **options)
        self.assert_untouched()
