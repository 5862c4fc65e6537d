// The running Node, Chromium's main thread and a worker, Firefox and WebKit. For another Node, run this file with it.
import { BROWSERS } from '../support/browsers.js';
import { measureEngine } from './engines-workload.js';
import { bagsModel, requirePeer, searchModel } from './onnx.js';
import { heading, report, wanted } from './report.js';
import { floatRows } from './workloads.js';

const WORKLOAD = '/tests/bench/engines-workload.js';
const extra = {
  '/bags-10000-64': bagsModel(floatRows(1e4, 64), 64),
  '/bags-100000-128': bagsModel(floatRows(1e5, 128), 128),
  '/search-100000-128': searchModel(floatRows(1e5, 128), 128, 10),
};

const ENGINES = {
  [`Node ${process.versions.node}`]: () => measureEngine(requirePeer('onnxruntime-web'), (name) => extra[`/${name}`]),
  ...Object.fromEntries(Object.entries(BROWSERS).map(([name, run]) => [name, () => run(WORKLOAD, extra)])),
};

for (const [engine, measure] of Object.entries(ENGINES).filter(([engine]) => wanted(engine))) {
  heading(engine);
  for (const { name, micros, ratios } of await measure()) {
    const peers = new Map(ratios);
    report(name, { micros: { embag: micros, ...Object.fromEntries(peers) }, ratio: (peer) => peers.get(peer) }, [
      ...peers.keys(),
    ]);
  }
}
