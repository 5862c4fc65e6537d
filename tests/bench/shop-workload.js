// Races a whole recommendation, from labels in to labels out, on the files that export_shops.py wrote. Browsers load
// this file too.
import { load } from '../../js/index.js';
import { compile } from '../../js/ops/index.js';
import { race, timed, timedAsync } from './measure.js';

export const FOLDER = '.cache/shops';

const BEST = 10;
/** The share of PyTorch's recommendations that a contender must give too. embag's tables have 8 bits. */
const MIN_AGREEMENT = 0.9;

function bestOf(labels, scores) {
  const least = scores.toSorted().at(-BEST);
  const best = [];
  for (let at = 0; at < scores.length; at++) if (scores[at] >= least) best.push(at);
  return best.sort((a, b) => scores[b] - scores[a]).map((at) => labels[at]);
}

function embagRecommender(model, { candidates }) {
  const [tower, ranker] = ['user', 'rank'].map((graph) => compile(model, { graph }));
  const items = model.table('catalogue');
  return (seen) => {
    const exclude = { labels: seen, missing: 'skip' };
    const history = { labels: [seen], missing: 'skip', pad: 'left' };
    const { output: taste } = tower.run({ history });
    const { ids } = items.topK(taste, candidates, { exclude, where: { inStock: true } });
    const labels = items.labelsOf(ids);
    return bestOf(labels, ranker.run({ history, item: { labels }, ...items.fieldsOf(ids, ['price']) }).output);
  };
}

function onnxRecommender([tower, search, ranker], { length, candidates, skus, prices }) {
  const { Tensor } = tower;
  const idOf = new Map(skus.map((sku, id) => [sku, BigInt(id)]));
  return async (seen) => {
    const known = seen.map((sku) => idOf.get(sku)).filter((id) => id !== undefined);
    const history = new Tensor(new BigInt64Array(length), [1, length]);
    history.data.set(known, length - known.length);
    const { output: taste } = await tower.session.run({ history });
    const { output: found } = await search.session.run({ taste });
    const excluded = new Set(known);
    const ids = found.data.filter((id) => !excluded.has(id)).slice(0, candidates);
    const [labels, price] = [[], new Float32Array(candidates)];
    for (let at = 0; at < candidates; at++) {
      labels.push(skus[Number(ids[at])]);
      price[at] = prices[Number(ids[at])];
    }
    const { output } = await ranker.session.run({ history, item: new Tensor(ids), price: new Tensor(price) });
    return bestOf(labels, output.data);
  };
}

async function assertAgrees(who, recommend, requests) {
  let shared = 0;
  for (const { seen, best } of requests) shared += (await recommend(seen)).filter((sku) => best.includes(sku)).length;
  const agreement = shared / (BEST * requests.length);
  if (agreement < MIN_AGREEMENT) throw new Error(`${who} gives only ${agreement} of PyTorch's recommendations`);
}

/** Gives `{ micros, ratios }` by contender. The engine is as for `measureRanker`. */
export async function measureShop(name, { read, openSessions }) {
  const file = (extension) => read(`${FOLDER}/${name}.${extension}`);
  const shop = JSON.parse(new TextDecoder().decode(await file('json')));
  const model = await load(await file('safetensors'));
  const steps = [];
  for (const step of ['user', 'search', 'rank']) steps.push(await openSessions(await file(`${step}.onnx`)));
  const peers = Object.keys(steps[0]);

  const contenders = {};
  for (const who of ['embag', ...peers]) {
    const sessions = steps.map((step) => step[who]);
    const recommend = who === 'embag' ? embagRecommender(model, shop) : onnxRecommender(sessions, shop);
    await assertAgrees(`${name}: ${who}`, recommend, shop.requests);
    const run = (turn) => recommend(shop.requests[turn % shop.requests.length].seen);
    contenders[who] = (who === 'embag' ? timed : timedAsync)(run);
  }
  // An engine takes a second or so to optimize onnxruntime-web's wasm, so the first race does not count.
  await race(contenders);
  const { micros, ratio } = await race(contenders);

  model.dispose();
  for (const { session } of steps.flatMap(Object.values)) await session.release();
  return { micros, ratios: Object.fromEntries(peers.map((peer) => [peer, ratio(peer)])) };
}
