// Follows a guide as its reader would, block by block.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { installingInto } from '../export/python.js';
import { launchChromium } from '../support/chromium.js';
import { PYTHON } from '../support/needs.js';
import { runModule } from '../support/scripts.js';
import { files, serve } from '../support/server.js';

/** A way to run each language in the folder. */
export function runnersIn(folder, python) {
  const PATH = [dirname(python), dirname(PYTHON), process.env.PATH].join(delimiter);
  const env = { ...installingInto(join(folder, 'site')), PATH, OMP_NUM_THREADS: '1' };
  const run = (program, ...args) => execFileSync(program, args, { cwd: folder, env, encoding: 'utf8', stdio: 'pipe' });
  return {
    sh: (code) => run('sh', '-ec', code),
    python: (code) => run(python, '-c', code),
    js: (code) => runModule(code, { cwd: folder }),
    async html(code) {
      const server = await serve(files(folder, { '/': code }));
      const browser = await launchChromium();
      try {
        const page = await browser.newPage();
        await page.goto(server.url);
        return `${await page.locator('output:not(:empty)').textContent()}\n`;
      } finally {
        await browser.close();
        server.close();
      }
    },
  };
}

/** What a block's comments say that it prints, as in `console.log(1 + 1); // 2`. */
export const promisedBy = (code) =>
  Array.from(code.matchAll(/(?:console\.log|print)\(.*(?:\/\/|#) (.*)/g), ([, line]) => `${line}\n`).join('');

/** Saves each block that the guide gives a file's name. */
export function saveBlocks(folder, blocks) {
  for (const { file, code } of blocks.filter((block) => block.file)) {
    mkdirSync(dirname(join(folder, file)), { recursive: true });
    writeFileSync(join(folder, file), code);
  }
}

const assertSame = (output, promised) => assert.equal(output, promised);

/** Runs each block as a subtest. What it should print is in its comments, or in a `text` block after it. */
export async function runBlocks(t, blocks, runners, check = assertSame) {
  for (const [at, { language, code }] of blocks.entries()) {
    if (language === 'text') continue;
    const promised = blocks[at + 1]?.language === 'text' ? blocks[at + 1].code : promisedBy(code);
    await t.test(`block ${at + 1}, ${language}`, async () => {
      const output = await runners[language](code);
      if (promised) check(output, promised, language);
    });
  }
}
