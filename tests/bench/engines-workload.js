// The same few operations in any engine, beside a plain loop and onnxruntime-web.
import { load, Model, quantize, save } from '../../js/index.js';
import { race, timed, timedAsync } from './measure.js';
import { fetchBytes, importOnnxRuntime } from './page.js';
import { bagSets, floatRows, plainBags, plainScores, queries } from './workloads.js';

/** `ort` is onnxruntime-web, and `graph(name)` gives the bytes of a model for it. Returns a line for each operation. */
export async function measureEngine(ort, graph) {
  ort.env.wasm.numThreads = 1;
  const lines = [];
  async function compare(name, embag, peers = {}) {
    const { micros, ratio } = await race({ embag, ...peers }, 7);
    lines.push({ name, micros: micros.embag, ratios: Object.keys(peers).map((peer) => [peer, ratio(peer)]) });
  }

  for (const [name, rows, dim, bags, length] of [
    ['one request', 1e4, 64, 1, 20],
    ['batch, 10k × 64', 1e4, 64, 512, 30],
    ['batch, 100k × 128', 1e5, 128, 512, 30],
  ]) {
    const weights = floatRows(rows, dim);
    const sets = bagSets({ rows, bags, shortest: length, longest: length });
    const next = (turn) => sets[turn % sets.length];
    const session = await ort.InferenceSession.create(await graph(`bags-${rows}-${dim}`));
    const feeds = sets.map(({ ids }) => ({ ids: new ort.Tensor('int32', ids, [bags, length]) }));
    const table = quantize(weights, { dim });
    await compare(
      name,
      timed((turn) => table.bag(next(turn).ids, bags > 1 ? { offsets: sets[0].offsets } : undefined)),
      {
        loop: timed((turn) => plainBags(weights, dim, next(turn))),
        'onnxruntime-web': timedAsync((turn) => session.run(feeds[turn % feeds.length])),
      },
    );
    const options = { offsets: bags > 1 ? sets[0].offsets : undefined, out: new Float32Array(bags * dim) };
    await compare(
      '  into `out`',
      timed((turn) => table.bag(next(turn).ids, options)),
    );
  }

  const weights = floatRows(1e5, 128);
  const table = quantize(weights, { dim: 128, bits: 4 });
  const asked = queries(128);
  const session = await ort.InferenceSession.create(await graph('search-100000-128'));
  await compare(
    'top-10 of 100k × 128, 4-bit',
    timed((turn) => table.topK(asked[turn % 64], 10)),
    {
      loop: timed((turn) => plainScores(weights, 128, asked[turn % 64])),
      'onnxruntime-web': timedAsync((turn) =>
        session.run({ query: new ort.Tensor('float32', asked[turn % 64], [1, 128]) }),
      ),
    },
  );
  await compare(
    'pack 100k × 128, 4-bit',
    timed(() => quantize(weights, { dim: 128, bits: 4 }).dispose()),
  );
  await compare(
    'unpack it',
    timed(() => table.unpack()),
  );
  const file = save({ table });
  await compare(
    'load it from bytes',
    timedAsync(async () => (await load(file)).dispose()),
  );

  const keys = Array.from({ length: 26 }, (_, i) => `${i}`);
  const model = new Model(new Map(keys.map((key) => [key, quantize(weights.subarray(0, 64e4), { dim: 64 })])));
  const inputs = bagSets({ rows: 1e4, bags: 26, shortest: 1, longest: 1 }).map(({ ids, lengths }) => ({
    keys,
    values: ids,
    lengths,
  }));
  await compare(
    '26 tables, one id each',
    timed((turn) => model.bag(inputs[turn % inputs.length])),
  );
  return lines;
}

/** For a page or a worker. */
export default async function measureHere() {
  return measureEngine(await importOnnxRuntime(), (name) => fetchBytes(`/${name}`));
}
