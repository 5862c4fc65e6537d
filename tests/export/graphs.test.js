// The exporter's own checks of the graphs that it writes. families.test.js runs such graphs in embag.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { LIMITS_FILE, limitsInPython } from '../../tools/write-limits.js';
import { TORCHREC_PYTHON, withoutTorchRec } from '../torchrec/support.js';
import { runScript, VERSIONS } from './python.js';

for (const [name, python, skip] of VERSIONS) {
  test(`graphs from ${name}`, { skip }, () => assert.doesNotThrow(() => runScript(python, 'graph_checks.py')));
  test(`refusals from ${name}`, { skip }, () => assert.doesNotThrow(() => runScript(python, 'refusal_checks.py')));
}

test('graphs from TorchRec', { skip: withoutTorchRec() }, () =>
  assert.doesNotThrow(() => runScript(TORCHREC_PYTHON, 'torchrec_graph_checks.py')),
);

test('the exporter has the limits of the library', () =>
  assert.equal(readFileSync(LIMITS_FILE, 'utf8'), limitsInPython(), 'run node tools/write-limits.js'));
