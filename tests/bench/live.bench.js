// Labels, changes and threads, on a catalogue of a million rows.
import { once } from 'node:events';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { attach, load, quantize, save } from 'embag';
import { seeded } from '../support/random.js';
import { median, race, timed } from './measure.js';
import { duration, heading, report, wanted } from './report.js';
import { floatRows, queries } from './workloads.js';

const [ROWS, DIM] = [1e6, 64];
const asked = queries(DIM);
const say = (name, text) => console.log(name.padEnd(50), text);
const megabytes = (bytes) => `${(bytes / 1e6).toFixed(1)} MB`;

function microsOf(action) {
  const start = performance.now();
  action();
  return 1000 * (performance.now() - start);
}

const KINDS = {
  strings: (id) => `item ${id}`,
  '64-bit keys': (id) => BigInt.asUintN(64, BigInt(id) * 0x9e3779b97f4a7c15n),
};

async function timeLabels(kind, labelOf, weights) {
  const labels = Array.from({ length: ROWS }, (_, id) => labelOf(id));
  const made = quantize(weights, { dim: DIM, labels });
  const file = save({ made });
  say(`${kind}: in the file, index included`, megabytes(file.length - made.byteLength));
  const firsts = [];
  for (let turn = 0; turn < 5; turn++) {
    const model = await load(file);
    firsts.push(microsOf(() => model.table().idsOf(labels.slice(0, 20))));
    model.dispose();
  }
  say('  the first idsOf after loading', duration(median(firsts)));

  // A request's labels are new objects, not those that the Map holds.
  const random = seeded(1);
  const sets = Array.from({ length: 20_000 }, () => Array.from(random.ids(20, ROWS), labelOf));
  const typed = kind !== 'strings' && sets.map((set) => BigUint64Array.from(set));
  const map = new Map(labels.map((label, id) => [label, id]));
  const table = (await load(file)).table();
  const result = await race({
    embag: timed((turn) => table.idsOf(sets[turn % sets.length])),
    ...(typed && { typed: timed((turn) => table.idsOf(typed[turn % sets.length])) }),
    Map: timed((turn) => sets[turn % sets.length].map((label) => map.get(label))),
  });
  report('  idsOf 20', result, ['Map']);
  if (typed) report('  in a BigUint64Array', result, ['Map'], 'typed');

  const { micros } = await race({ search: timed((turn) => table.topK(asked[turn % 64], 10)) });
  const adds = Array.from({ length: 1000 }, (_, turn) => {
    const added = Array.from({ length: 500 }, (_, i) => labelOf(ROWS + 500 * turn + i));
    return microsOf(() => table.add(weights.subarray(0, 500 * DIM), { labels: added }));
  });
  const mean = adds.reduce((sum, time) => sum + time) / adds.length;
  say(
    '  adding 500 rows, 1,000 times',
    `${duration(mean)} on average and ${duration(Math.max(...adds))} at worst; a search is ${duration(micros.search)}`,
  );
  // `set` refuses a removed row, so each has rows of its own.
  const changes = await race({
    set: timed((turn) => table.set([turn % ROWS], asked[0])),
    remove: timed((turn) => table.remove([ROWS + turn])),
  });
  for (const name of ['set', 'remove']) report(`  ${name} one row`, changes, [], name);

  const growing = quantize([], { dim: DIM, labels: [] });
  const halves = [0, ROWS / 2].map((first) =>
    microsOf(() => {
      for (let id = first; id < first + ROWS / 2; id++) growing.add(asked[0], { labels: [labels[id]] });
    }),
  );
  say('  a million single adds: the first half; the second', halves.map(duration).join('; '));
  for (const each of [made, table, growing]) each.dispose();
}

/** Searches a second, over all threads, and the process's growth for each thread. */
async function searchIn(threads, model) {
  const before = process.memoryUsage.rss();
  const workers = Array.from(
    { length: threads },
    () => new Worker(new URL(import.meta.url), { workerData: model.share() }),
  );
  await Promise.all(workers.map((worker) => once(worker, 'message')));
  const growth = (process.memoryUsage.rss() - before) / threads;
  for (const worker of workers) worker.postMessage('start');
  const counts = await Promise.all(workers.map((worker) => once(worker, 'message')));
  await Promise.all(workers.map((worker) => worker.terminate()));
  return { rate: counts.reduce((sum, [count]) => sum + count, 0), growth };
}

async function timeThreads(weights) {
  const share = (rows) =>
    load(save({ items: quantize(weights.subarray(0, rows * DIM), { dim: DIM }) }), { shared: true });
  const cached = await share(5000);
  const gains = [];
  for (let turn = 0; turn < 3; turn++) gains.push((await searchIn(2, cached)).rate / (await searchIn(1, cached)).rate);
  say('two threads ÷ one, searching 5,000 rows', `${median(gains).toFixed(2)}×`);
  const large = await share(ROWS);
  large.table().topK(asked[0], 1, { metric: 'cosine' });
  say('another thread on a table of 72 MB', megabytes((await searchIn(2, large)).growth));
}

if (isMainThread) {
  heading('Live tables');
  const weights = floatRows(ROWS, DIM);
  if (wanted('threads')) await timeThreads(weights);
  for (const [kind, labelOf] of Object.entries(KINDS)) if (wanted(kind)) await timeLabels(kind, labelOf, weights);
} else {
  const table = attach(workerData).table();
  const searchForASecond = () => {
    let count = 0;
    for (const end = performance.now() + 1000; performance.now() < end; count++) table.topK(asked[count % 64], 10);
    parentPort.postMessage(count);
  };
  parentPort.on('message', searchForASecond);
  searchForASecond();
}
