// Races one whole model, from the files that export_rankers.py wrote. Browsers load this file too.
import { quantizeGraph } from '../../js/calibrate/index.js';
import { load } from '../../js/index.js';
import { compile } from '../../js/ops/index.js';
import { race, timed, timedAsync } from './measure.js';

export const FOLDER = '.cache/rankers';

/** Each tolerance is a share of PyTorch's largest output. */
const PEER_TOLERANCE = 1e-4;
const OURS = {
  embag: { tolerance: 2e-3, graphOf: (model) => compile(model) },
  quantizeGraph: { tolerance: 0.1, graphOf: (model, calibration) => compile(quantizeGraph(model, calibration)) },
  float32: { tolerance: PEER_TOLERANCE, graphOf: (model) => compile(model, { precision: 'float32' }) },
};

const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value)]));

const typed = ({ isFloat, data }) => (isFloat ? Float32Array : Int32Array).from(data);

/** The user's features are given once. `keys` are those that belong to TorchRec's jagged input. */
function embagInputs(features, keys) {
  const inputs = keys.length > 0 ? { sparse_features: {} } : {};
  for (const [name, feature] of Object.entries(features)) {
    const [values, [samples, length]] = [typed(feature), feature.shape];
    if (!keys.includes(name)) inputs[name] = values;
    else inputs.sparse_features[name] = length ? { values, lengths: new Int32Array(samples).fill(length) } : { values };
  }
  return inputs;
}

/** The user's features are repeated for each candidate, before the clock starts. */
function onnxFeeds(features, candidates, Tensor) {
  return mapValues(features, ({ isFloat, shape: [samples, ...inner], data }) => {
    const repeated = new Array(candidates / samples).fill(data).flat();
    return new Tensor(typed({ isFloat, data: repeated }), [candidates, ...inner]);
  });
}

/** `scoresOf(turn)` runs one of the requests. */
async function assertAgrees(who, scoresOf, requests, tolerance) {
  const bound = tolerance * Math.max(...requests.map(({ output }) => Math.max(...output.map(Math.abs))));
  for (const [turn, { output }] of requests.entries()) {
    const scores = await scoresOf(turn);
    if (scores.length !== output.length) throw new Error(`${who} gives ${scores.length} of ${output.length} scores`);
    const at = output.findIndex((score, index) => !(Math.abs(scores[index] - score) <= bound));
    if (at >= 0) throw new Error(`${who} gives ${scores[at]} in request ${turn}, and PyTorch ${output[at]}`);
  }
}

/**
 * For each number of candidates in `counts`, the `micros` of every contender and `ratios[ours][peer]`. The engine has
 * `read(path)`, which gives a file's bytes; `openSessions(bytes)`, which gives each onnxruntime's `{ session, Tensor }`
 * by name; and perhaps `otherPeers(candidates)`, which gives contenders that check their own outputs.
 */
export async function measureRanker(name, counts, { read, openSessions, otherPeers }) {
  const file = (extension) => read(`${FOLDER}/${name}.${extension}`);
  const { keys, calibration, requests: requestsByCount } = JSON.parse(new TextDecoder().decode(await file('json')));
  const model = await load(await file('safetensors'));
  const calibrationInputs = calibration.map((features) => embagInputs(features, keys));
  const graphs = mapValues(OURS, ({ graphOf }) => graphOf(model, calibrationInputs));
  const sessions = await openSessions(await file('onnx'));

  const results = [];
  for (const candidates of counts) {
    const requests = requestsByCount[candidates];
    const inputs = requests.map(({ features }) => embagInputs(features, keys));
    const ours = {};
    for (const [who, graph] of Object.entries(graphs)) {
      const run = (turn) => graph.run(inputs[turn % inputs.length]);
      await assertAgrees(`${name}: ${who}`, (turn) => run(turn).output, requests, OURS[who].tolerance);
      ours[who] = timed(run);
    }
    const peers = {};
    for (const [who, { session, Tensor }] of Object.entries(sessions)) {
      const feeds = requests.map(({ features }) => onnxFeeds(features, candidates, Tensor));
      const run = (turn) => session.run(feeds[turn % feeds.length]);
      await assertAgrees(`${name}: ${who}`, async (turn) => (await run(turn)).output.data, requests, PEER_TOLERANCE);
      peers[who] = timedAsync(run);
    }
    Object.assign(peers, await otherPeers?.(candidates));

    const contenders = { ...ours, ...peers };
    // An engine takes a second or so to optimize onnxruntime-web's wasm, so the first race does not count.
    await race(contenders);
    const { micros, ratio } = await race(contenders);
    const ratiosTo = (who) => Object.fromEntries(Object.keys(peers).map((peer) => [peer, ratio(peer, who)]));
    results.push({ micros, ratios: Object.fromEntries(Object.keys(ours).map((who) => [who, ratiosTo(who)])) });
  }

  for (const graph of Object.values(graphs)) graph.dispose();
  model.dispose();
  for (const { session } of Object.values(sessions)) await session.release();
  return results;
}
