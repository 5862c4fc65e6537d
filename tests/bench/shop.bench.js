// A whole recommendation beside both onnxruntimes; or with ENGINE=Chromium or ENGINE=Firefox, in that browser beside
// onnxruntime-web. Cases have names such as "attention-10000": the kind of ranker, and the number of items.
import { BROWSERS } from '../support/browsers.js';
import { NODE } from './onnx.js';
import { heading, report, wanted } from './report.js';
import { FOLDER, measureShop } from './shop-workload.js';

const { ENGINE } = process.env;

function inBrowser(name) {
  const script = `import { BROWSER } from '/tests/bench/page.js';
    import { measureShop } from '/tests/bench/shop-workload.js';
    export default () => measureShop('${name}', BROWSER);`;
  return BROWSERS[ENGINE]('/run.js', { '/run.js': script });
}

heading(`A whole recommendation in ${ENGINE ?? 'Node'}`);
for (const name of JSON.parse(NODE.read(`${FOLDER}/index.json`)).filter(wanted)) {
  const { micros, ratios } = await (ENGINE ? inBrowser(name) : measureShop(name, NODE));
  report(name, { micros, ratio: (peer) => ratios[peer] }, Object.keys(ratios));
}
