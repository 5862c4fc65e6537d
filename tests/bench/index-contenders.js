// Each contender builds an index of a data set, or finds the one that it kept. It gives a point for each effort,
// which is how many lists or candidates a search looks at. A point's `run` is what measure.js races.
import { readdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { K, kept, keptPath } from './index-data.js';
import { timed } from './measure.js';
import { requirePeer } from './onnx.js';

const EXPANSIONS = [12, 24, 36, 48, 72, 96, 144, 192, 384, 768, 1536];
/** For embag, `undefined` is the default. */
const PROBES = [6, 12, 18, 24, 36, 48, 72, 96, 144, 192, 384, Infinity, undefined];
const ZVEC_BATCH = 1000;

/** CPU time, which other work on the machine disturbs less than it does the clock's. */
async function cpuSeconds(work) {
  const before = process.cpuUsage();
  await work();
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1e6;
}

const inTurn = (queries, search) => timed((turn) => search(queries[turn % queries.length]));

/** A point for each expansion of an HNSW graph. `searchAt` gives a function from a query to its ids. */
function expansionPoints({ queries, recallOf }, searchAt, idOf = Number) {
  return EXPANSIONS.map((effort) => {
    const search = searchAt(effort);
    const recall = recallOf(queries.map((query) => Array.from(search(query), idOf)));
    return { effort, recall, run: inTurn(queries, search) };
  });
}

async function usearch(data) {
  const { name, dim, rows, vectors } = data;
  const { Index } = requirePeer('usearch');
  const settings = { dimensions: dim, metric: 'cos', quantization: 'i8' };
  const path = keptPath(`${name}.usearch`);
  const buildSeconds = await kept(`${name}-usearch-seconds`, async () => {
    const index = new Index(settings);
    const keys = BigUint64Array.from({ length: rows }, (_, row) => BigInt(row));
    const seconds = await cpuSeconds(() => index.add(keys, vectors, 1));
    index.save(path);
    return seconds;
  });
  const points = expansionPoints(data, (effort) => {
    // The add-on takes this setting only in its constructor.
    const index = new Index({ ...settings, expansion_search: effort });
    index.load(path);
    return (query) => index.search(query, K, 1).keys;
  });
  return { buildSeconds, bytes: statSync(path).size, points };
}

/** The add-on can be set up only once. */
let zvecPeer;

async function zvec(data) {
  const { name, dim, rows, vectors } = data;
  if (!zvecPeer) {
    zvecPeer = requirePeer('@zvec/zvec');
    zvecPeer.ZVecInitialize({ queryThreads: 1, optimizeThreads: 1 });
  }
  const { ZVecCollectionSchema, ZVecCreateAndOpen, ZVecOpen, ZVecDataType, ZVecIndexType } = zvecPeer;
  const indexType = ZVecIndexType.HNSW;
  const path = keptPath(`${name}.zvec`);
  const buildSeconds = await kept(`${name}-zvec-seconds`, () => {
    rmSync(path, { recursive: true, force: true });
    const indexParams = {
      indexType,
      metricType: zvecPeer.ZVecMetricType.IP,
      quantizeType: zvecPeer.ZVecQuantizeType.INT8,
    };
    const field = { name: 'row', dataType: ZVecDataType.VECTOR_FP32, dimension: dim, indexParams };
    const collection = ZVecCreateAndOpen(path, new ZVecCollectionSchema({ name: 'rows', vectors: field }));
    const documentOf = (id) => ({ id: `${id}`, vectors: { row: vectors.slice(id * dim, (id + 1) * dim) } });
    return cpuSeconds(() => {
      for (let first = 0; first < rows; first += ZVEC_BATCH) {
        const length = Math.min(ZVEC_BATCH, rows - first);
        collection.insertSync(Array.from({ length }, (_, i) => documentOf(first + i)));
      }
      collection.optimizeSync();
      collection.closeSync();
    });
  });
  const collection = ZVecOpen(path, { readOnly: true, enableMMAP: false });
  const searchAt = (ef) => (vector) =>
    collection.querySync({ fieldName: 'row', vector, topk: K, outputFields: [], params: { indexType, ef } });
  const files = readdirSync(path, { recursive: true }).map((file) => statSync(join(path, file)));
  const bytes = files.reduce((sum, { size }) => sum + size, 0);
  return { buildSeconds, bytes, points: expansionPoints(data, searchAt, ({ id }) => Number(id)) };
}

async function hnswlib(data) {
  const { name, dim, rows, vectors } = data;
  const index = new (requirePeer('hnswlib-node').HierarchicalNSW)('ip', dim);
  const path = keptPath(`${name}.hnswlib`);
  const buildSeconds = await kept(`${name}-hnswlib-seconds`, async () => {
    index.initIndex(rows);
    const seconds = await cpuSeconds(() => {
      for (let id = 0; id < rows; id++) index.addPoint([...vectors.subarray(id * dim, (id + 1) * dim)], id);
    });
    index.writeIndexSync(path);
    return seconds;
  });
  index.readIndexSync(path);
  // It takes only plain arrays, and making them is not timed.
  const points = expansionPoints({ ...data, queries: data.queries.map((query) => [...query]) }, (effort) => (query) => {
    index.setEf(effort);
    return index.searchKnn(query, K).neighbors;
  });
  return { buildSeconds, bytes: statSync(path).size, points };
}

async function embag(bits, { dim, vectors, queries, recallOf }) {
  const { buildIndex, loadIndex } = await import('embag/search');
  let built;
  const buildSeconds = await cpuSeconds(async () => {
    built = await buildIndex(vectors, { dim, bits, metric: 'cosine' });
  });
  // As the peers are.
  const index = await loadIndex(built.save());
  built.dispose();
  const points = PROBES.map((probes) => {
    const search = (query) => index.topK(query, K, { probes }).ids;
    return { effort: `${probes ?? 'default'}`, recall: recallOf(queries.map(search)), run: inTurn(queries, search) };
  });
  const [byDefault] = points.splice(-1);
  return { buildSeconds, bytes: index.byteLength, lists: index.lists, points, byDefault, claimed: index.recall };
}

export const CONTENDERS = {
  'embag 8-bit': (data) => embag(8, data),
  'embag 4-bit': (data) => embag(4, data),
  'embag 2-bit': (data) => embag(2, data),
  'zvec HNSW': zvec,
  'usearch HNSW': usearch,
  'hnswlib HNSW': hnswlib,
};
