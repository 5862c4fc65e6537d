// The plain and the relaxed build: `make test-relaxed` runs this in a Node that has both.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import * as embag from 'embag';
import * as ops from 'embag/ops';
import { buildIndex, loadIndex } from 'embag/search';
import { loadEncoder } from 'embag/text';
import fc from 'fast-check';
import opsText from '../../generated/ops-inlined.js';
import searchText from '../../generated/search-inlined.js';
import tablesText from '../../generated/tables-inlined.js';
import { bytesOf, WasmModule } from '../../js/wasm/module.js';
import { runIndexes } from '../runtimes/app/indexes.js';
import { hasRelaxedSimd, importPlainBuild } from '../support/builds.js';
import { check, seeds } from '../support/properties.js';
import { seeded } from '../support/random.js';
import { CODE_BITS } from '../support/reference.js';
import { ENGLISH_MODEL } from '../text/support.js';

const fileOf = (name) => new Uint8Array(readFileSync(new URL(`../../generated/${name}.wasm`, import.meta.url)));

test('the inlined hex gives each .wasm file', () => {
  for (const [name, text] of Object.entries({ tables: tablesText, ops: opsText })) {
    assert.deepEqual([bytesOf(text, false), bytesOf(text, true)], [fileOf(name), fileOf(`${name}-relaxed`)]);
  }
  assert.deepEqual(bytesOf(searchText, false), fileOf('search'));
});

test('the relaxed build is chosen exactly if the engine takes it', (t) => {
  const compiled = t.mock.method(WebAssembly, 'Module');
  Object.assign(new WasmModule({}), { code: tablesText }).compile();
  assert.deepEqual(compiled.mock.calls[0].arguments, [fileOf(hasRelaxedSimd() ? 'tables-relaxed' : 'tables')]);
});

// In Node 20 these would compare a build with itself.
if (hasRelaxedSimd()) {
  const builds = [await importPlainBuild(), { ...embag, ops, buildIndex, loadIndex, loadEncoder }];

  test('both builds find the same rows, with the same bits', () => {
    const property = (seed, bits, dim, offset, metric) => {
      const random = seeded(seed);
      const weights = random.rows(1500, dim).map((value, i) => value + offset * (i % dim === 0));
      const query = random.normals(dim).map((value, i) => value + offset * (i === 0));
      const [plain, relaxed] = builds.map(({ quantize }) =>
        quantize(weights, { dim, bits }).topK(query, 10, { metric }),
      );
      assert.deepEqual(relaxed, plain);
    };
    const [dims, offsets] = [fc.integer({ min: 1, max: 200 }), fc.constantFrom(0, 5, -300)];
    check(
      fc.property(seeds, fc.constantFrom(...CODE_BITS), dims, offsets, fc.constantFrom('dot', 'cosine'), property),
      150,
    );
  });

  test('both builds write the same indexes, and find the same rows in them', async () => {
    const [plain, relaxed] = await Promise.all(builds.map(runIndexes));
    assert.deepEqual(relaxed, plain);
  });

  test('both builds embed a text with the same bits', async () => {
    for (const bits of [32, 16, 8, 4, 2]) {
      const embed = async (build) =>
        (await build.loadEncoder(ENGLISH_MODEL, { bits })).embed('The robot sails to the moon.');
      const [plain, relaxed] = await Promise.all(builds.map(embed));
      assert.ok(plain.some(Boolean));
      assert.deepEqual(relaxed, plain);
    }
  });

  test("both builds give an int8 layer's bits, even at the ends of both ranges", () => {
    const property = (seed, inputs, outputs, batch, inputZeroPoint, isExtreme) => {
      const random = seeded(seed);
      const data = Int8Array.from(random.ids(inputs * outputs, 256), (code) => (isExtreme ? -128 : code));
      const x = random.normals(batch * inputs).map((value) => (isExtreme ? 1000 : 40 * value));
      const weight = { data, shape: [outputs, inputs], scale: 0.01 };
      const nodes = [{ op: 'linear', name: 'y', weight, inputScale: 1, inputZeroPoint }];
      const graph = { inputs: { x: { shape: [null, inputs] } }, nodes, outputs: ['y'] };
      const [plain, relaxed] = builds.map((build) => build.ops.compile(graph).run({ x }));
      assert.deepEqual(relaxed, plain);
    };
    const sizes = [300, 40, 70].map((max) => fc.integer({ min: 1, max }));
    check(fc.property(seeds, ...sizes, fc.integer({ min: 0, max: 127 }), fc.boolean(), property), 100);
  });
}
