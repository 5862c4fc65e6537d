import assert from 'node:assert/strict';
import { test } from 'node:test';
import { quantize } from 'embag';
import 'embag/ops';
import { CONSTANTS_END, RESERVED_BYTES, Type } from '../../generated/bridge.js';
import { layout as cliLayout } from '../../generated/cli.js';
import { writeRangeSearch } from '../../generated/ops.js';
import { layout as searchLayout } from '../../generated/search.js';
import { Layout, Mode } from '../../generated/tables.js';
import { opsModule } from '../../js/ops/kernels.js';
import { tablesModule } from '../../js/tables/kernels.js';
import { writePoolingJob } from '../../js/tables/lookups.js';
import { storeOf } from '../../js/tables/table.js';
import { heap } from '../../js/wasm/heap.js';
import { arrayAt } from '../../js/wasm/instance.js';
import { WasmModule } from '../../js/wasm/module.js';

test('every memory has room for an instance of every module', () => {
  const modules = [tablesModule, opsModule, new WasmModule(cliLayout)];
  assert.ok(modules.reduce((end, { scratchBytes }) => end + scratchBytes, CONSTANTS_END) <= RESERVED_BYTES);
});

test("the search module fits in the scratch of the tables' module", () => {
  assert.ok(searchLayout.stackBytes <= tablesModule.stackBytes);
  assert.ok(searchLayout.jobBytes <= tablesModule.scratchBytes - tablesModule.stackBytes);
});

test("pooling reads and writes addresses, where another module's kernel goes on", () => {
  const store = storeOf(quantize([1, 2, 10, 20], { dim: 2, bits: 32 }));
  const [ids, lengths, pooled, range] = heap.allocate([64, 64, 64, 64]);
  assert.equal(ids.arena, store.block.arena);
  const { kernels } = store;
  kernels.words.set([0, 1, 1], ids.address / 4);
  kernels.words.set([2, 1], lengths.address / 4);
  kernels.floats.fill(7, pooled.address / 4, pooled.address / 4 + 6);

  const bags = { ids: arrayAt(Type.I32, 3, ids.address), bounds: arrayAt(Type.I32, 2, lengths.address) };
  const job = {
    bags: { ...bags, layout: Layout.LENGTHS, keys: 1, batch: 2 },
    out: arrayAt(Type.F32, 6, pooled.address),
    outStride: 3,
    outColumn: 1,
    featureCount: 1,
    features: [{ table: store.address, key: 0, mode: Mode.SUM, padding: -1 }],
  };
  assert.equal(kernels.run('pool', writePoolingJob, job), undefined);
  assert.deepEqual([...kernels.floats.subarray(pooled.address / 4).slice(0, 6)], [7, 11, 22, 7, 10, 20]);
  kernels.floats.set([Infinity, -Infinity], range.address / 4);
  const search = { values: pooled.address, range: range.address, count: 6 };
  assert.equal(ids.arena.instanceOf(opsModule).run('widenRange', writeRangeSearch, search), undefined);
  assert.deepEqual([...kernels.floats.subarray(range.address / 4).slice(0, 2)], [7, 22]);
});
