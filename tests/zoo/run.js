// node tests/zoo/run.js FOLDER: checks each exported model against PyTorch's answers, and times it beside both
// onnxruntimes. It fails if any is wrong.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { load } from 'embag';
import { median, race, timed, timedAsync } from '../bench/measure.js';
import { RUNTIMES } from '../bench/onnx.js';
import { digits, heading, report, wanted } from '../bench/report.js';
import { embagRunner, peerRunners } from './contenders.js';

/** As shares of an output's largest value. PyTorch's float32 has errors of its own. */
const TOLERANCES = { int16: 2e-3, float32: 1e-4 };
const PEER_TOLERANCE = 1e-3;
const ROUNDS = 7;

const kindOf = ({ samples, shared }) =>
  samples === 1 ? 'one sample' : `${samples} samples${shared.length > 0 ? ', history given once' : ''}`;

/** The largest finite size of each output, over all requests. A single score may be near 0. */
function scalesOf(requests) {
  const largest = (values) =>
    values.reduce((most, value) => Math.max(most, Number.isFinite(value) ? Math.abs(value) : 0), 0);
  return Object.keys(requests[0].outputs).map((name) => largest(requests.flatMap(({ outputs }) => outputs[name])));
}

/** The worst error of an answer. What is not finite must be the same. */
async function errorOf({ run, valuesOf }, { outputs }, scales) {
  const actual = valuesOf(await run());
  let worst = 0;
  for (const [output, expected] of Object.values(outputs).entries()) {
    if (actual[output].length !== expected.length) return Infinity;
    for (const [at, value] of expected.map(Number).entries()) {
      const got = Number(actual[output][at]);
      if (got !== value && !Object.is(got, value)) worst = Math.max(worst, Math.abs(got - value) / scales[output]);
    }
  }
  return Number.isNaN(worst) ? Infinity : worst;
}

/** What is wrong with embag's answers, if anything. */
async function check(model, requests, scales) {
  for (const [precision, tolerance] of Object.entries(TOLERANCES)) {
    const prepare = embagRunner(model, precision);
    for (const request of requests) {
      const error = await errorOf(prepare(request), request, scales);
      if (error > tolerance) return `off by ${digits(error)} in ${precision}, for ${kindOf(request)}`;
    }
  }
  return undefined;
}

/** Adds to the lists in `ratios[kind of request][peer]`. A peer whose own answer is wrong is left out. */
async function time(name, model, peers, requests, scales, ratios) {
  const prepare = embagRunner(model, 'int16');
  for (const request of requests) {
    const contenders = { embag: timed(prepare(request).run) };
    for (const [peer, { prepare: prepareForPeer }] of Object.entries(peers)) {
      const ready = prepareForPeer(request);
      const error = await errorOf(ready, request, scales).catch(() => Infinity);
      if (error <= PEER_TOLERANCE) contenders[peer] = timedAsync(ready.run);
    }
    const result = await race(contenders, ROUNDS);
    report(`${name}, ${kindOf(request)}`, result, RUNTIMES);
    for (const peer of RUNTIMES.filter((runtime) => runtime in contenders)) {
      const row = `${kindOf(request)}, ${peer}`;
      ratios.set(row, [...(ratios.get(row) ?? []), result.ratio(peer)]);
    }
  }
}

function summary(ratios) {
  const sorted = ratios.toSorted((a, b) => a - b);
  const figures = {
    median: median(sorted),
    'nine in ten': sorted[Math.floor(sorted.length / 10)],
    worst: sorted[0],
    best: sorted.at(-1),
  };
  return {
    models: sorted.length,
    ...Object.fromEntries(Object.entries(figures).map(([key, value]) => [key, digits(value)])),
  };
}

const folder = process.argv[2];
const names = readdirSync(folder).flatMap((file) => (file.endsWith('.json') ? [file.slice(0, -'.json'.length)] : []));
const counts = { right: 0, refused: 0, wrong: 0 };
const ratios = new Map();

heading('The zoo');
for (const name of names.filter(wanted).sort()) {
  const { refusal, requests } = JSON.parse(readFileSync(join(folder, `${name}.json`), 'utf8'));
  if (refusal) {
    counts.refused++;
    console.log(`${name} is refused: ${refusal.split('\n')[0]}`);
    continue;
  }
  const model = await load(join(folder, `${name}.safetensors`));
  const scales = scalesOf(requests);
  const problem = await check(model, requests, scales);
  counts[problem ? 'wrong' : 'right']++;
  if (problem) console.log(`${name} is WRONG: ${problem}`);
  else {
    const peers = await peerRunners(join(folder, `${name}.onnx`));
    await time(name, model, peers, requests, scales, ratios);
    for (const { release } of Object.values(peers)) await release();
  }
  model.dispose();
}

console.table(Object.fromEntries([...ratios].map(([row, values]) => [row, summary(values)])));
console.log(`${counts.right} are right, ${counts.refused} refused and ${counts.wrong} wrong.`);
process.exitCode = counts.wrong > 0 ? 1 : 0;
