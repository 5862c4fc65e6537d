// An index file, read in float64 as docs/file-format.md describes it. It shares nothing with the product.
import { decodeRows, norm, rowBytes, score } from '../support/reference.js';
import { parseFile, rawFile } from '../support/safetensors.js';

const TAG_BYTES = 14;

function hadamard(values) {
  const isOdd = (bits) => bits.toString(2).replaceAll('0', '').length % 2;
  const signs = values.map((_, bits) => (isOdd(bits) ? -1 : 1));
  return values.map(
    (_, i) => values.reduce((sum, value, j) => sum + signs[i & j] * value, 0) / Math.sqrt(values.length),
  );
}

export function rotate(row, width) {
  let values = Array.from({ length: width }, (_, j) => row[j] ?? 0);
  const power = 2 ** Math.floor(Math.log2(width));
  for (const round of [0, 1, 2]) {
    values = values.map((value, j) => {
      const x = Math.imul((round + 1) * 65536 + j, 0x9e3779b1);
      return Math.imul(x ^ (x >>> 15), 0x85ebca6b) < 0 ? -value : value;
    });
    const start = round === 1 ? width - power : 0;
    values.splice(start, power, ...hadamard(values.slice(start, start + power)));
    const half = width / 2;
    if (power < width) {
      values = values.map((_, j, v) => (j < half ? v[j] + v[j + half] : v[j - half] - v[j]) / Math.SQRT2);
    }
  }
  return values;
}

/** The centroids, and each list's stored rows. A row's `values` are rotated, and of the input's size. */
export function readIndex(bytes) {
  const file = parseFile(bytes);
  const about = JSON.parse(file.header.__metadata__['embag.index']);
  const { bits } = JSON.parse(file.header.__metadata__.embag).tables.find(({ name }) => name === 'rows');
  const width = Math.ceil(about.dim / 16) * 16;
  const starts = new Int32Array(file.data('starts').buffer);
  const reaches = new Float32Array(file.data('reaches').buffer);
  const data = file.data('rows');
  const view = new DataView(data.buffer);
  const size = TAG_BYTES + rowBytes(bits, width);
  const centroids = decodeRows(file.data('centres'), 8, width).map(({ values }) => values);
  const lists = centroids.map((centroid, list) => {
    const rows = [];
    for (let at = starts[list] * size; at < starts[list + 1] * size; at += size) {
      const [{ values: residual }] = decodeRows(data.subarray(at + TAG_BYTES, at + size), bits, width);
      const factor = view.getFloat32(at + 4, true);
      const [anchor, ...own] = [8, 10, 12].map((offset) => view.getUint16(at + offset, true));
      const values = centroids[anchor].map((c, j) => (factor * c + residual[j]) / about.unit);
      rows.push({ id: view.getInt32(at, true), anchor, lists: own, values });
    }
    return { centroid, reach: reaches[list], rows };
  });
  return { ...about, width, lists };
}

/** The file of a new index as version 2 had it, when a tag held no lists and a row was only in that of its anchor. */
export function asVersion2(bytes) {
  const { header, data } = parseFile(bytes);
  const { __metadata__: metadata, ...tensors } = header;
  const manifest = { ...JSON.parse(metadata.embag), version: 2 };
  const rows = manifest.tables.find(({ name }) => name === 'rows');
  const size = tensors.rows.shape[1];
  rows.dim -= (8 * 6) / rows.bits;
  tensors.rows.shape[1] -= 6;
  let end = 0;
  const parts = Object.entries(tensors).map(([name, tensor]) => {
    const part = data(name).filter((_, at) => name !== 'rows' || at % size < 8 || at % size >= TAG_BYTES);
    return [tensor, part];
  });
  for (const [tensor, { length }] of parts) {
    tensor.data_offsets = [end, end + length];
    end += length;
  }
  const written = { __metadata__: { ...metadata, embag: JSON.stringify(manifest) }, ...tensors };
  return rawFile(written, Buffer.concat(parts.map(([, part]) => part)));
}

export function toUnit(row) {
  const length = norm(Array.from(row));
  return Array.from(row, (value) => value / length || 0);
}

/** The lists in the order that a query takes them, each with its rows' scores. */
export function scoreLists({ metric, width, lists }, query) {
  const rotated = rotate(metric === 'cosine' ? toUnit(query) : query, width);
  const direction = toUnit(rotated);
  return lists
    .map(({ centroid, reach, rows }, list) => ({
      list,
      promise: score(centroid, direction) + reach,
      rows: rows.map(({ id, lists, values }) => ({
        id,
        lists,
        score: score(values, rotated),
        size: norm(values) * norm(rotated),
      })),
    }))
    .sort((a, b) => b.promise - a.promise);
}

export const rowsIn = (flat, dim) =>
  Array.from({ length: flat.length / dim }, (_, i) => flat.subarray(i * dim, (i + 1) * dim));

/** The share of each query's true top ten that the index finds, among the ids that `isAllowed`. */
export function recallOf(index, rows, queries, options, isAllowed = () => true) {
  const lengths = rows.map((row) => (index.metric === 'cosine' ? norm(Array.from(row)) || 1 : 1));
  let found = 0;
  for (const query of queries) {
    const scores = rows.map((row, id) => {
      let dot = 0;
      for (let j = 0; j < row.length; j++) dot += row[j] * query[j];
      return isAllowed(id) ? dot / lengths[id] : -Infinity;
    });
    const tenth = Float64Array.from(scores).sort().at(-10);
    found += index.topK(query, 10, options).ids.filter((id) => scores[id] >= tenth).length;
  }
  return found / (10 * queries.length);
}

/** Rows around some topics. `shared` is the size of a direction that all have, and `sigma` that of their log-normal lengths. */
export function topical(random, count, dim, { shared = 0, sigma = 0 } = {}) {
  const topics = Array.from({ length: 40 }, () => random.normals(dim));
  const common = random.normals(dim);
  return Array.from({ length: count }, () => {
    const [a, b, size] = [topics[random.below(40)], topics[random.below(40)], Math.exp(sigma * random.normal())];
    return common.map((value, j) => size * (shared * value + a[j] + 0.7 * b[j] + 0.6 * random.normal()));
  });
}
