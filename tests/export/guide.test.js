// Runs every block of docs/pytorch.md in one folder, in order. A `text` block is the output of the block before it.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { delimiter, dirname, join } from 'node:path';
import { test } from 'node:test';
import { launchChromium } from '../support/chromium.js';
import { linkedProject } from '../support/folders.js';
import { blocksOf } from '../support/markdown.js';
import { PYTHON, SAMPLES, withoutChromium, withoutSamples } from '../support/needs.js';
import { runModule } from '../support/scripts.js';
import { files, serve } from '../support/server.js';
import { assertRowsClose, BAG_TOLERANCE, TORCHREC_PYTHON, withoutTorchRec } from '../torchrec/support.js';
import { installingInto, runScript } from './python.js';

const blocks = blocksOf('docs/pytorch.md');
const model2vec = blocks.find(({ code }) => code.startsWith('// sentences.js'));

/** A way to run each language in the folder. */
function runnersIn(folder) {
  const PATH = [dirname(TORCHREC_PYTHON), dirname(PYTHON), process.env.PATH].join(delimiter);
  const env = { ...installingInto(join(folder, 'site')), PATH };
  const run = (program, ...args) => execFileSync(program, args, { cwd: folder, env, encoding: 'utf8', stdio: 'pipe' });
  return {
    sh: (code) => run('sh', '-ec', code),
    python: (code) => run(TORCHREC_PYTHON, '-c', code),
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

test('From PyTorch to the browser', { skip: withoutTorchRec() || withoutChromium() }, async (t) => {
  const folder = linkedProject();
  const run = runnersIn(folder);

  for (const [at, block] of blocks.entries()) {
    if (block.language === 'text' || block === model2vec) continue;
    await t.test(`block ${at + 1}, ${block.language}`, async () => {
      const output = await run[block.language](block.code);
      if (blocks[at + 1]?.language === 'text') assert.equal(output, blocks[at + 1].code);
    });
  }

  function checkModel2vec(source, tolerance) {
    const paths = [join(folder, 'model2vec'), join(folder, 'minilm/tokenizer.json')];
    const { ids, dim, vectors } = JSON.parse(runScript(TORCHREC_PYTHON, 'model2vec_cases.py', ...paths, source));
    const output = run.js(`${model2vec.code}console.log(JSON.stringify([...embed(${JSON.stringify(ids)})]));`);
    assertRowsClose(JSON.parse(output), vectors, dim, tolerance);
  }

  // model2vec rounds this model's vectors to float16.
  await t.test("model2vec's vectors, from float16 rows and weights", () => checkModel2vec('float16', 2 ** -10));
  await t.test("model2vec's vectors, from a real model", { skip: withoutSamples() }, () =>
    checkModel2vec(join(SAMPLES, 'model2vec/three-tensors.safetensors'), BAG_TOLERANCE),
  );
});
