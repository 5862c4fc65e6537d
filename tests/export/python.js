import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { temporaryFolder } from '../support/folders.js';
import { ROOT, skipUnless } from '../support/needs.js';

export const OLDEST_PYTHON = join(ROOT, '.cache/oldest-pytorch/bin/python');
export const withoutOldestPyTorch = () => skipUnless(existsSync(OLDEST_PYTHON), 'PyTorch 2.3 (make oldest-pytorch)');

export const IMPLICIT_PYTHON = join(ROOT, '.cache/implicit/bin/python');
export const withoutImplicit = () => skipUnless(existsSync(IMPLICIT_PYTHON), 'implicit and pandas (make implicit)');

const FOLDER = join(ROOT, 'tests/export');
const PYTHONPATH = [FOLDER, join(ROOT, 'tools/exporter'), join(ROOT, 'tests/torchrec')].join(delimiter);

/** Returns what Python printed. A failure throws with its traceback. */
function run(python, args, cwd) {
  const env = { ...process.env, PYTHONPATH, OMP_NUM_THREADS: '1' };
  return execFileSync(python, ['-B', '-W', 'ignore', ...args], { cwd, env, encoding: 'utf8', stdio: 'pipe' });
}

export const runScript = (python, script, ...args) => run(python, [join(FOLDER, script), ...args]);

// Importing PyTorch takes seconds, so each of these takes several modules.

export const runChecks = (python, modules) => run(python, ['-m', 'unittest', ...modules]);

/** Exports the models of each module, and returns the cases of each. */
export function exportCases(python, modules) {
  const folder = temporaryFolder();
  run(python, [join(FOLDER, 'write_cases.py'), ...modules], folder);
  return JSON.parse(readFileSync(join(folder, 'cases.json'), 'utf8'));
}

/** An environment in which pip installs a package alone into `site`, and Python finds it there. */
export const installingInto = (site) => ({ ...process.env, PIP_TARGET: site, PIP_NO_DEPS: '1', PYTHONPATH: site });
