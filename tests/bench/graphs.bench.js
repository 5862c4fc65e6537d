// Whole models, beside both onnxruntimes and PyTorch; or with ENGINE=Chromium or ENGINE=Firefox, in that browser
// beside onnxruntime-web. Cases have names such as "dlrm, one sample" and "two-towers, 500 candidates".
import { join } from 'node:path';
import { BROWSERS } from '../support/browsers.js';
import { ROOT } from '../support/needs.js';
import { TORCHREC_PYTHON } from '../torchrec/support.js';
import { FOLDER, measureRanker } from './graphs-workload.js';
import { NODE } from './onnx.js';
import { startPyTorch } from './pytorch.js';
import { heading, report, wanted } from './report.js';

const { ENGINE } = process.env;
const pytorch = ENGINE ? undefined : startPyTorch(TORCHREC_PYTHON);

function inNode(name, counts) {
  const path = join(ROOT, FOLDER, `${name}.pt`);
  return measureRanker(name, counts, {
    ...NODE,
    otherPeers: async (candidates) => ({ PyTorch: await pytorch.contender('ranker', { path, candidates }) }),
  });
}

function inBrowser(name, counts) {
  const script = `import { measureRanker } from '/tests/bench/graphs-workload.js';
    import { BROWSER } from '/tests/bench/page.js';
    export default () => measureRanker('${name}', [${counts}], BROWSER);`;
  return BROWSERS[ENGINE]('/run.js', { '/run.js': script });
}

heading(`Whole models in ${ENGINE ?? 'Node'}`);
for (const { name, denseWeights, candidates } of JSON.parse(NODE.read(`${FOLDER}/index.json`))) {
  const titleOf = (count) => `${name}, ${count === 1 ? 'one sample' : `${count} candidates`}`;
  const counts = candidates.filter((count) => wanted(titleOf(count)));
  if (counts.length === 0) continue;
  const results = await (ENGINE ? inBrowser : inNode)(name, counts);
  for (const [at, { micros, ratios }] of results.entries()) {
    const title = `${titleOf(counts[at])} (${Math.round(denseWeights / 1000)}k weights)`;
    for (const [ours, byPeer] of Object.entries(ratios)) {
      const result = { micros, ratio: (peer) => byPeer[peer] };
      report(ours === 'embag' ? title : `  ${ours}`, result, Object.keys(byPeer), ours);
    }
  }
}
pytorch?.stop();
