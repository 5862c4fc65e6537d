// pip installs the exporter from the npm package, and from the repository's last commit.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { load } from 'embag';
import { temporaryFolder } from '../support/folders.js';
import { PYTHON, ROOT, withoutPyTorch } from '../support/needs.js';
import { installingInto } from './python.js';

const SCRIPT = `
import torch
from embag_export import export
export(torch.nn.Embedding.from_pretrained(torch.tensor([[1.0, 2.0]])), "model.safetensors", bits=32)`;

const SOURCES = {
  'the npm package'(run) {
    run('tar', '-xzf', run('npm', 'pack', '--silent', ROOT).trim());
    return './package/tools/exporter';
  },
  'a git URL': () => `git+${pathToFileURL(ROOT)}#subdirectory=tools/exporter`,
};

for (const [name, sourceOf] of Object.entries(SOURCES)) {
  test(`the exporter installs from ${name}`, { skip: withoutPyTorch() }, async () => {
    const cwd = temporaryFolder();
    const env = installingInto(join(cwd, 'site'));
    const run = (program, ...args) => execFileSync(program, args, { cwd, env, encoding: 'utf8', stdio: 'pipe' });
    run(PYTHON, '-m', 'pip', 'install', sourceOf(run));
    assert.ok(existsSync(join(cwd, 'site/embag_export/py.typed')));
    run(PYTHON, '-c', SCRIPT);
    assert.deepEqual([...(await load(join(cwd, 'model.safetensors'))).table().unpack()], [1, 2]);
  });
}
