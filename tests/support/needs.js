// What some tests need beyond Node. Pass a result as node:test's `skip` option: it is false when the thing is there.
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const SAMPLES = join(ROOT, '../shared/samples');
export const PYTHON = join(ROOT, '.cache/oracle/bin/python');

/** The path of the first of these programs that is on the PATH. */
export function findProgram(...names) {
  const folders = process.env.PATH.split(delimiter);
  return names.flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);
}

export const CHROMIUM = process.env.CHROMIUM ?? findProgram('chromium', 'chromium-browser', 'google-chrome');

/** The reason to skip, unless `present`. CI sets EMBAG_SKIP_NOTHING, which makes anything missing a failure. */
export function skipUnless(present, what) {
  if (present) return false;
  if (process.env.EMBAG_SKIP_NOTHING) throw new Error(`this test needs ${what}`);
  return `skipped: needs ${what}`;
}

/** Other projects' files, which no script can install. docs/architecture.md says where they come from. */
export const withoutSamples = () => !existsSync(SAMPLES) && 'skipped: needs ../shared/samples';
export const withoutThreads = () => Boolean(process.env.EMBAG_SANITIZED) && 'skipped: sanitized builds share no memory';
export const withoutPyTorch = () => skipUnless(existsSync(PYTHON), 'PyTorch (make oracle)');
export const withoutChromium = () => skipUnless(CHROMIUM, 'Chromium on the PATH, or CHROMIUM=/its/path');

export function withoutRatings() {
  const { status } = spawnSync('Rscript', ['-e', 'find.package("dslabs")']);
  return skipUnless(status === 0, 'R with the package dslabs (Debian: r-cran-dslabs)');
}
