// The tasks of building an index, on pieces of a file.
import '../../search/index.js';
import { TASKS } from '../../search/build.js';
import { floats } from '../../tables/arrays.js';
import { collectYoung } from './garbage.js';
import { originOf, readVectors } from './rows.js';

/** @import { VectorPiece } from './rows.js' */

/** @param {{ name: keyof typeof TASKS, task: { piece?: VectorPiece } }} input @returns {any} */
export function runIndexTask({ name, task }) {
  collectYoung();
  const run = /** @type {(...given: any[]) => unknown} */ (TASKS[name]);
  const { piece } = task;
  return piece ? run(task, floats(readVectors(piece), 'vectors'), originOf(piece)) : run(task);
}
