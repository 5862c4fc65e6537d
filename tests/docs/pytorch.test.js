// Runs every block of docs/exporter.md in one folder, in order, and docs/text.md's example for token ids.
import { join } from 'node:path';
import { test } from 'node:test';
import { runScript } from '../export/python.js';
import { linkedProject } from '../support/folders.js';
import { blocksOf } from '../support/markdown.js';
import { SAMPLES, withoutSamples } from '../support/needs.js';
import { assertRowsClose, BAG_TOLERANCE, TORCHREC_PYTHON, withoutTorchRec } from '../torchrec/support.js';
import { runBlocks, runnersIn } from './guides.js';

const model2vec = blocksOf('docs/text.md').find(({ language }) => language === 'javascript');

test('docs/exporter.md', { skip: withoutTorchRec() }, async (t) => {
  const folder = linkedProject();
  const run = runnersIn(folder, TORCHREC_PYTHON);
  await runBlocks(t, blocksOf('docs/exporter.md'), run);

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
