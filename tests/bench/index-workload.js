// Searches of a saved index, in any engine.
import { loadIndex } from '../../js/search/index.js';
import { race, timed } from './measure.js';
import { fetchBytes } from './page.js';

/** Gives the µs of a top-10 with 32 probes and by default. `queries` is the bytes of their floats. */
export async function measureSearches(file, { buffer }) {
  const index = await loadIndex(file);
  const count = buffer.byteLength / (4 * index.dim);
  const queries = Array.from({ length: count }, (_, i) => new Float32Array(buffer, 4 * i * index.dim, index.dim));
  const search = (options) => timed((turn) => index.topK(queries[turn % count], 10, options));
  return (await race({ '32 probes': search({ probes: 32 }), default: search() })).micros;
}

/** For a page or a worker. */
export default async function measureHere() {
  return measureSearches(await fetchBytes('/index'), await fetchBytes('/queries'));
}
