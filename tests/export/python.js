import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { PYTHON, ROOT, skipUnless, withoutPyTorch } from '../support/needs.js';

export const OLDEST_PYTHON = join(ROOT, '.cache/oldest-pytorch/bin/python');
export const withoutOldestPyTorch = () => skipUnless(existsSync(OLDEST_PYTHON), 'PyTorch 2.3 (make oldest-pytorch)');

export const IMPLICIT_PYTHON = join(ROOT, '.cache/implicit/bin/python');
export const withoutImplicit = () => skipUnless(existsSync(IMPLICIT_PYTHON), 'implicit and pandas (make implicit)');

export const VERSIONS = [
  ['PyTorch', PYTHON, withoutPyTorch()],
  ['the oldest PyTorch', OLDEST_PYTHON, withoutOldestPyTorch()],
];

/** Runs one of this folder's scripts, and returns what it printed. A failure throws with the script's traceback. */
export function runScript(python, script, ...args) {
  const PYTHONPATH = ['tools/exporter', 'tests/torchrec'].map((folder) => join(ROOT, folder)).join(delimiter);
  const options = { env: { ...process.env, PYTHONPATH, OMP_NUM_THREADS: '1' }, encoding: 'utf8', stdio: 'pipe' };
  return execFileSync(python, ['-B', join(ROOT, 'tests/export', script), ...args], options);
}

/** An environment in which pip installs a package alone into `site`, and Python finds it there. */
export const installingInto = (site) => ({ ...process.env, PIP_TARGET: site, PIP_NO_DEPS: '1', PYTHONPATH: site });
