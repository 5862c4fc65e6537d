// The exporter's own checks of the graphs that it writes. families.test.js runs such graphs in embag.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { PYTHON, withoutPyTorch } from '../support/needs.js';
import { TORCHREC_PYTHON, withoutTorchRec } from '../torchrec/support.js';
import { OLDEST_PYTHON, runScript, withoutOldestPyTorch } from './python.js';

for (const [name, python, script, skip] of [
  ['PyTorch', PYTHON, 'graph_checks.py', withoutPyTorch()],
  ['the oldest PyTorch', OLDEST_PYTHON, 'graph_checks.py', withoutOldestPyTorch()],
  ['TorchRec', TORCHREC_PYTHON, 'torchrec_graph_checks.py', withoutTorchRec()],
]) {
  test(`graphs from ${name}`, { skip }, () => assert.doesNotThrow(() => runScript(python, script)));
}
