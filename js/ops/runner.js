import { DISPOSE } from '../arguments.js';
import { EmbagError } from '../errors.js';

/** @import { Workspace } from './workspace.js' */

/**
 * What users hold of a layer or a compiled graph. Its functions need no `this`, so they can be passed around.
 * @template Input, Output
 * @param {Workspace} workspace
 * @param {string} owner
 * @param {(input: Input, options: unknown, checkLive: () => void) => Output} run it checks once it has read its arguments
 */
export function runner(workspace, owner, run) {
  let disposed = false;
  const dispose = () => {
    disposed = true;
    workspace.dispose();
  };
  const checkLive = () => {
    if (disposed) throw new EmbagError('EMBAG_DISPOSED', `${owner}: run was called after dispose`);
  };
  const runUnlessDisposed = (/** @type {Input} */ input, /** @type {unknown} */ options = undefined) =>
    run(input, options, checkLive);
  return { run: runUnlessDisposed, dispose, [DISPOSE]: dispose };
}
