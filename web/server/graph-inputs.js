// A graph's inputs as JSON carries them, and how many samples they ask for.
import { EmbagError } from 'embag';

/** @import { Model } from 'embag' */
/** @import { CompiledGraph, GraphInput, GraphShape } from 'embag/ops' */

const DECIMAL = /^-?\d{1,20}$/;
const DEEPEST = 16;

/**
 * Turns each string of digits into a BigInt. `run` looks labels up, but for those of a single sample among others.
 * @param {Model} model @param {any} value @returns {any}
 */
export function readInputs(model, value, depth = 0) {
  if (typeof value === 'string' && DECIMAL.test(value)) return BigInt(value);
  if (typeof value !== 'object' || value === null) return value;
  if (depth > DEEPEST) throw new EmbagError('EMBAG_LIMIT', `the inputs are nested more than ${DEEPEST} deep`);
  const read = (/** @type {any} */ item) => readInputs(model, item, depth + 1);
  if (Array.isArray(value))
    return value.map((item) => (typeof item?.table === 'string' ? idsOf(model, item) : read(item)));
  const isText = (/** @type {string} */ name) =>
    isKeyNames(name, value[name]) || (depth > 0 && name === 'labels') || typeof value[name] === 'string';
  return Object.fromEntries(Object.entries(value).map(([name, field]) => [name, isText(name) ? field : read(field)]));
}

/** @param {Model} model @param {any} keys */
const idsOf = (model, { table, labels, ...options }) => model.table(table).idsOf(labels, options);

/** A KeyedJaggedTensor's keys are names, even if they are all digits. @param {string} name @param {any} field */
const isKeyNames = (name, field) => name === 'keys' && Array.isArray(field) && typeof field[0] === 'string';

/** @param {any} value @returns {value is ArrayLike<unknown>} */
const isList = (value) => Array.isArray(value) || ArrayBuffer.isView(value);
/** The list in `{ labels }` or `{ ids }`, or else the value. @param {any} value */
const listIn = (value) => value?.labels ?? value?.ids ?? value;
/** @param {unknown} value */
const lengthOf = (value) => (isList(value) ? value.length : 0);

/** @param {GraphShape} shape */
export const sampleSize = (shape) => shape.slice(1).reduce((/** @type {number} */ size, n) => size * Number(n), 1);

/** A malformed value may count as none, since `run` refuses it. @param {GraphInput} form @param {any} value */
function samplesOf(form, value) {
  if (form.dtype === 'offsets') return lengthOf(value) - Number(form.includeLastOffset === true);
  if (form.dtype === 'jagged') {
    if (isKeyNames('keys', value?.keys))
      return (lengthOf(value.lengths) || lengthOf(value.offsets) - 1) / value.keys.length;
    const bags = form.keys.map((key) => listIn(value?.[key]));
    return Math.max(
      ...bags.map((given) => lengthOf(isList(given) ? given : (given?.lengths ?? listIn(given?.values)))),
    );
  }
  const list = listIn(value);
  if (isList(list?.[0])) return list.length;
  return 'offsets' in form || 'lengths' in form ? 0 : lengthOf(list) / sampleSize(form.shape);
}

/** The size of the batch, which must be known before the work is done. @param {CompiledGraph} graph @param {any} inputs */
export function countSamples(graph, inputs) {
  const find = (/** @type {string} */ name) => inputs[name] ?? name.split('.').reduce((at, part) => at?.[part], inputs);
  return Math.ceil(Math.max(1, ...Object.entries(graph.inputs).map(([name, form]) => samplesOf(form, find(name)))));
}
