// The reference pages' examples print what their comments say, and every link in the docs leads somewhere.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { quantize, save } from 'embag';
import { linkedProject } from '../support/folders.js';
import { blocksOf } from '../support/markdown.js';
import { PYTHON, ROOT, withoutPyTorch } from '../support/needs.js';
import { ENGLISH_MODEL } from '../text/support.js';
import { promisedBy } from './guides.js';

const project = linkedProject();

function assertExamplesRun(page, language, command, ...flags) {
  const examples = blocksOf(page).filter((block) => block.language === language);
  assert.ok(examples.length > 0);
  for (const { code } of examples) {
    assert.equal(execFileSync(command, [...flags, code], { cwd: project, encoding: 'utf8' }), promisedBy(code));
  }
}

for (const page of ['README.md', 'docs/api.md', 'docs/search.md', 'docs/ops.md', 'docs/calibrate.md']) {
  test(page, () => assertExamplesRun(page, 'js', process.execPath, '--input-type=module', '-e'));
}

test('docs/text.md', () => {
  cpSync(ENGLISH_MODEL, join(project, 'my-model'), { recursive: true });
  assertExamplesRun('docs/text.md', 'js', process.execPath, '--input-type=module', '-e');
});

test('docs/file-format.md', { skip: withoutPyTorch() }, () => {
  writeFileSync(join(project, 'items.safetensors'), save({ items: quantize([1, 2, 3, 4], { dim: 2 }) }));
  assertExamplesRun('docs/file-format.md', 'python', PYTHON, '-c');
});

test('every link leads to something that the installed package has', () => {
  const [{ files }] = JSON.parse(execFileSync('npm', ['pack', '--dry-run', '--json'], { cwd: ROOT }));
  const isPacked = (target) => files.some(({ path }) => `${join(ROOT, path)}/`.startsWith(`${target}/`));
  const pages = ['README.md', 'CHANGELOG.md', ...readdirSync(join(ROOT, 'docs')).map((name) => `docs/${name}`)];
  const read = (path) => readFileSync(path, 'utf8');
  const anchorsOf = (path) =>
    [...read(path).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  for (const page of pages.filter((name) => name.endsWith('.md')).map((name) => join(ROOT, name))) {
    for (const [link, path, anchor] of read(page)
      .replace(/^```.*?^```/gms, '')
      .matchAll(/\]\((?!https:)([^#)]*)#?([^)]*)\)/g)) {
      const target = path ? join(dirname(page), path) : page;
      assert.ok(isPacked(target) && (!anchor || anchorsOf(target).includes(anchor)), `${page}: ${link}`);
    }
  }
});
