// The objects that users hold for a remote table or index.
import { pick } from '../models/names.js';
import { fieldsOf } from './fields.js';
import { idsOf, labelsOf } from './labels.js';

/** @import { RemoteFile, RemotePlan, Version } from './file.js' */
/** @import { Task } from './task.js' */

/** One table of one version of a file, for one call. @typedef {Version & { plan: RemotePlan, task: Task }} Scope */
/**
 * RemoteFile.call, on one table.
 * @typedef {<T>(signal: AbortSignal | undefined, given: unknown[], action: (scope: Scope) => Promise<T>) => Promise<T>} Caller
 */

/** @type {WeakMap<object, Caller>} */
const callers = new WeakMap();

/** How to make a call on a remote table or index; undefined for anything else. @param {any} handle */
export const callerOf = (handle) => callers.get(handle);

/**
 * @param {RemoteFile} file
 * @param {string} name of the table
 * @param {Record<string, (call: Caller, ...rest: any[]) => unknown>} own its methods, besides those for labels and fields
 * @param {() => Record<string, unknown>} fields as they are now
 * @returns {any}
 */
export function handleOf(file, name, own, fields) {
  /** @type {Caller} */
  const call = (signal, given, action) =>
    file.call(signal, given, (version, task) =>
      action({ ...version, plan: pick(version.tables, name, 'table'), task }),
    );
  const methods = /** @type {any} */ ({ ...own, idsOf, labelsOf, fieldsOf });
  for (const key of Reflect.ownKeys(methods)) methods[key] = methods[key].bind(undefined, call);
  const handle = Object.create(methods);
  for (const key in fields()) Object.defineProperty(handle, key, { enumerable: true, get: () => fields()[key] });
  Object.defineProperty(handle, 'fieldNames', { get: () => [...(file.latest.tables.get(name)?.fields.keys() ?? [])] });
  callers.set(handle, call);
  return Object.freeze(handle);
}
