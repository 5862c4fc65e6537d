"""What the Python checks share: a file to export to, which a refusal must leave as it was."""

import tempfile
import unittest
from pathlib import Path

import torch
from embag_export import ExportError, export
from safetensors.torch import load_file


class ExportCase(unittest.TestCase):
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
