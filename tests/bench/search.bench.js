// Top-k, beside every peer: on synthetic rows, and on the sentence vectors that embed_texts.py writes.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { quantize } from 'embag';
import { hasRelaxedSimd, importPlainBuild } from '../support/builds.js';
import { ROOT } from '../support/needs.js';
import { race, timed } from './measure.js';
import { onnxContenders, RUNTIMES, requirePeer, searchModel } from './onnx.js';
import { startPyTorch } from './pytorch.js';
import { heading, report, wanted } from './report.js';
import { floatRows, queries } from './workloads.js';

const FLOAT_PEERS = ['usearch floats', 'PyTorch', ...RUNTIMES];
/** onnxruntime-web cannot hold a larger model. */
const MAX_ONNX_VALUES = 2e8;
const pytorch = startPyTorch();
const plainBuild = hasRelaxedSimd() && (await importPlainBuild());

const synthetic = (rows, dim) => () => ({ weights: floatRows(rows, dim), asked: queries(dim), dim });

/** The first 64 vectors of the file are the queries. */
const sentences = (name, dim) => () => {
  const all = new Float32Array(readFileSync(join(ROOT, `.cache/sentences/${name}-${dim}.bin`)).buffer);
  const asked = Array.from({ length: 64 }, (_, i) => all.slice(i * dim, (i + 1) * dim));
  return { weights: all.slice(64 * dim), asked, dim };
};

const CASES = [
  ['10k × 128', synthetic(1e4, 128)],
  ['100k × 128', synthetic(1e5, 128)],
  ['100k × 384', synthetic(1e5, 384)],
  ['100k × 768', synthetic(1e5, 768)],
  ['1M × 128', synthetic(1e6, 128)],
  ['1M × 384', synthetic(1e6, 384)],
  ['100k × 256, e5', sentences('e5', 256)],
  ['100k × 384, e5', sentences('e5', 384)],
  ['20k × 768, mpnet', sentences('mpnet', 768)],
  ['100k × 128', synthetic(1e5, 128), 1000],
];

async function peersOf({ weights, asked, dim }, k) {
  const { exactSearch, MetricKind } = requirePeer('usearch');
  const peak = asked[0].reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  const toInt8 = (floats) => new Int8Array(floats.map((value) => Math.max(-127, Math.min((50 / peak) * value, 127))));
  const usearch = (rows, given) => timed((turn) => exactSearch(rows, given[turn % 64], dim, k, MetricKind.IP, 1));
  const onnx =
    weights.length <= MAX_ONNX_VALUES &&
    (await onnxContenders(searchModel(weights, dim, k), (Tensor) =>
      asked.map((query) => ({ query: new Tensor('float32', query, [1, dim]) })),
    ));
  const contenders = {
    usearch: usearch(toInt8(weights), asked.map(toInt8)),
    'usearch floats': usearch(weights, asked),
    PyTorch: await pytorch.contender('search', { rows: weights.length / dim, dim, k }),
    ...onnx.contenders,
  };
  return { contenders, release: onnx.release };
}

heading('Search');
for (const [size, make, k = 10] of CASES) {
  const name = `top-${k} of ${size}`;
  if (!wanted(name)) continue;
  const data = make();
  const { weights, asked, dim } = data;
  const tables = [];
  const ours = {};
  /** The first searches of a table find its norms. */
  function enter(title, table, metric) {
    const search = (turn) => table.topK(asked[turn % 64], k, { metric });
    for (let turn = 0; turn < 8; turn++) search(turn);
    ours[title] = timed(search);
    tables.push(table);
    return table;
  }
  for (const bits of [8, 4, 2, 16, 32]) {
    const table = enter(`${bits}-bit`, quantize(weights, { dim, bits }));
    if (bits === 8 || bits === 4) enter(`${bits}-bit, cosine`, table, 'cosine');
    if (plainBuild && bits <= 8) enter(`plain ${bits}-bit`, plainBuild.quantize(weights, { dim, bits }));
  }
  const peers = await peersOf(data, k);
  const result = await race({ ...ours, ...peers.contenders }, 7);
  for (const title of Object.keys(ours).filter((title) => !title.startsWith('plain'))) {
    const rivals = Number.parseInt(title, 10) > 8 ? FLOAT_PEERS : ['usearch', 'PyTorch', ...RUNTIMES, `plain ${title}`];
    report(`${name}, ${title}`, result, rivals, title);
  }
  for (const table of tables) table.dispose();
  await peers.release?.();
}
pytorch.stop();
