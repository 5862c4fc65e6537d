// The checks of the exporter that need no JavaScript. The other tests here run its files in embag.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { LIMITS_FILE, limitsInPython } from '../../tools/write-limits.js';
import { PYTHON, withoutPyTorch } from '../support/needs.js';
import { TORCHREC_PYTHON, withoutTorchRec } from '../torchrec/support.js';
import { IMPLICIT_PYTHON, OLDEST_PYTHON, runChecks, withoutImplicit, withoutOldestPyTorch } from './python.js';

// graph_checks measures a rise in the peak of memory, so it goes first.
const COMMON = ['graph_checks', 'program_checks', 'refusal_checks', 'table_checks'];

for (const [name, python, skip, modules] of [
  ['PyTorch', PYTHON, withoutPyTorch(), COMMON],
  ['the oldest PyTorch', OLDEST_PYTHON, withoutOldestPyTorch(), [...COMMON, 'shop_checks']],
  ['no legacy quantization', PYTHON, withoutPyTorch(), ['without_legacy_checks']],
  ['pandas', IMPLICIT_PYTHON, withoutImplicit(), ['shop_checks']],
  ['TorchRec and torchao', TORCHREC_PYTHON, withoutTorchRec(), ['torchrec_checks', 'torchao_checks']],
]) {
  test(`the exporter's checks with ${name}`, { skip }, () => assert.doesNotThrow(() => runChecks(python, modules)));
}

test('the exporter has the limits of the library', () =>
  assert.equal(readFileSync(LIMITS_FILE, 'utf8'), limitsInPython(), 'run node tools/write-limits.js'));
