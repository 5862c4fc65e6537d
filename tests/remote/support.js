import assert from 'node:assert/strict';
import { quantize, save } from 'embag';
import { open } from 'embag/remote';
import { seeded, times } from '../support/random.js';

/** A seeded table, and a file that holds it as "items". */
export function sample(seed, rows = 2000, dim = 64, options = {}) {
  const table = quantize(seeded(seed).rows(rows, dim), { dim, ...options });
  return { table, bytes: save({ items: table }) };
}

/** Ids whose rows in a sample lie too far apart to share a request. */
export const spread = (count, first = 0) => times(count, (i) => first + 200 * i);

export function assertSameBits(actual, expected) {
  assert.ok(actual instanceof Float32Array);
  assert.deepEqual(new Uint32Array(actual.slice().buffer), new Uint32Array(expected.buffer));
}

/** A source for `open` that notes each `[offset, length]` in `reads`. */
export function recording(bytes) {
  return {
    reads: [],
    read(offset, length) {
      this.reads.push([offset, length]);
      return bytes.subarray(offset, offset + length);
    },
  };
}

export const openTable = async (file, options) => (await open(recording(file), options)).table();

/** What a sound server answers to a Range header: `{ status, headers, body }`. */
export function rangeReply(bytes, range, etag = '"one"') {
  const [first, last] = range.match(/\d+/g).map(Number);
  if (first >= bytes.length) return { status: 416, headers: {}, body: '' };
  const body = bytes.subarray(first, last + 1);
  const headers = { etag, 'content-range': `bytes ${first}-${first + body.length - 1}/${bytes.length}` };
  return { status: 206, headers, body };
}

/** A request handler that serves ranges of these bytes. */
export const ranges = (bytes, more) => (request, response) => {
  const { status, headers, body } = rangeReply(bytes, request.headers.range);
  response.writeHead(status, { ...headers, ...more }).end(body);
};

/** Gives the reads that an action makes of a `recording`. */
export async function readsDuring(source, action) {
  source.reads.length = 0;
  await action();
  return [...source.reads];
}

/** An R2 binding of `{ etag, bytes }` by key, which counts its `reads`. */
export const bucketOf = (objects) => ({
  reads: 0,
  async get(key, { range: { offset, length }, onlyIf }) {
    this.reads++;
    if (!objects[key]) return null;
    const { etag, bytes } = objects[key];
    if (onlyIf && onlyIf.etagMatches !== etag) return { etag };
    return { etag, arrayBuffer: async () => bytes.slice(offset, offset + length).buffer };
  },
});
