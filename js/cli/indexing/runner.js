// The command line's threads and progress bar, as the runner of an index's build.
import { isRecord } from '../../arguments.js';
import { showCount } from '../terminal.js';
import { collectAll } from '../work/garbage.js';

/** @import { Runner } from '../../search/build.js' */
/** @import { Workspace } from '../workspace.js' */

/** A build reads each piece twice. */
const TASKS_PER_PIECE = 2;

/** @param {Uint8Array} bytes */
function sharedCopy(bytes) {
  const copy = new Uint8Array(new SharedArrayBuffer(bytes.length));
  copy.set(bytes);
  return copy;
}

/**
 * Makes tasks cheap to send. A message copies the whole buffer behind each view, so a part of a buffer is cut out
 * first, and bytes that task after task has, such as the centroids, move to shared memory.
 * @param {Iterable<object>} tasks
 * @returns {Generator<any>}
 */
function* forSending(tasks) {
  /** @type {WeakMap<Uint8Array, Uint8Array | undefined>} */
  const seen = new WeakMap();
  /** @param {unknown} value @returns {unknown} */
  function lighten(value) {
    if (value instanceof Uint8Array) {
      const shared = seen.has(value) ? (seen.get(value) ?? sharedCopy(value)) : undefined;
      seen.set(value, shared);
      return shared ?? (value.length < value.buffer.byteLength ? value.slice() : value);
    }
    if (ArrayBuffer.isView(value) || !isRecord(value)) return value;
    return Object.fromEntries(Object.entries(value).map(([key, field]) => [key, lighten(field)]));
  }
  for (const task of tasks) yield lighten(task);
}

/** @param {Runner['vectors']} vectors @param {Workspace} workspace @returns {Runner} */
export function runnerOf(vectors, workspace) {
  const { pool, progress } = workspace;
  pool.prepare(TASKS_PER_PIECE * vectors.pieces.length);
  /** @type {number | undefined} */
  let reported;
  return {
    vectors,
    map(name, tasks) {
      // What the last step held, such as the training sample, must not add to this one.
      collectAll();
      function* inputs() {
        for (const task of forSending(tasks)) yield { name, task };
      }
      return pool.map('runIndexTask', inputs());
    },
    async report(done, total) {
      if (reported === undefined) progress.start('indexing', total, showCount(vectors.ids.length, 'row'));
      const step = done - (reported ?? 0);
      reported = done;
      await workspace.advance(step);
    },
  };
}
