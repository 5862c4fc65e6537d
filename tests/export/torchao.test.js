import assert from 'node:assert/strict';
import { test } from 'node:test';
import { TORCHREC_PYTHON, withoutTorchRec } from '../torchrec/support.js';
import { runScript } from './python.js';

test('models that torchao has quantized', { skip: withoutTorchRec() }, () => {
  assert.doesNotThrow(() => runScript(TORCHREC_PYTHON, 'torchao_checks.py'));
});
