// Recall against time for `embag/search` and the HNSW of three native add-ons, on real sentence vectors.
// A case is named as in "static-300k, embag 4-bit", so ONLY='300k, (embag|zvec)' chooses data sets and contenders.
// The peers' indexes are built once, and kept in .cache/sentences/indexes.
import { CONTENDERS } from './index-contenders.js';
import { DATA_SETS, loadData } from './index-data.js';
import { reportCurves } from './index-report.js';
import { race } from './measure.js';
import { heading, wanted } from './report.js';

/** All the points of a data set take turns in one race, so that drift is the same for each. */
async function measureCurves(data, contenders) {
  const curves = [];
  for (const contender of contenders) curves.push({ contender, ...(await CONTENDERS[contender](data)) });
  const points = curves.flatMap(({ points, byDefault = [] }) => [...points, byDefault].flat());
  const { micros } = await race({ ...points.map(({ run }) => run) });
  for (const [i, point] of points.entries()) point.micros = micros[i];
  return curves;
}

heading('Index');
for (const set of DATA_SETS) {
  const contenders = Object.keys(CONTENDERS).filter((contender) => wanted(`${set.name}, ${contender}`));
  if (contenders.length === 0) continue;
  const curves = await measureCurves(await loadData(set), contenders);
  reportCurves(set, curves);
}
