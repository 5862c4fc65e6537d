// A model's tables, tensors and graphs, by name.
import { MAX_KEYS } from '../../generated/tables.js';
import { checkLimit } from '../arguments.js';
import { EmbagError, show, showList } from '../errors.js';

export const checkTableCount = (/** @type {number} */ count) => checkLimit(count, MAX_KEYS, 'the model', 'tables');

/**
 * The entry of that name, or the only one if no name is given.
 * @template T
 * @param {ReadonlyMap<string, T>} entries
 * @param {string | undefined} name
 * @param {'table' | 'tensor' | 'graph'} kind
 * @param {ReadonlyMap<string, unknown>} [others] the model's entries of the other kind
 */
export function pick(entries, name, kind, others) {
  const [only] = name === undefined && kind !== 'tensor' && entries.size === 1 ? entries.values() : [];
  const entry = name === undefined ? only : entries.get(name);
  if (entry !== undefined) return entry;
  const problem =
    name === undefined
      ? `${kind === 'graph' ? 'the option graph' : `${kind}()`} needs a name`
      : `there is no ${kind} ${show(name)}`;
  const rest = others?.size ? `. It also holds ${showList([...others.keys()])}` : '';
  throw new EmbagError('EMBAG_NAME', `${problem}; the model's ${kind}s are: ${showList([...entries.keys()])}${rest}`);
}

/** The name, with `_` added until nothing has it. @param {string} name @param {{ has(name: string): boolean }} taken */
export function freeName(name, taken) {
  while (taken.has(name)) name += '_';
  return name;
}
