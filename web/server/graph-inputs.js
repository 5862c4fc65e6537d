// A graph's inputs as JSON carries them, and how many samples they ask for.
import { EmbagError } from 'embag';

/** @import { Model } from 'embag' */
/** @import { CompiledGraph, GraphInput, GraphShape } from 'embag/ops' */

const DECIMAL = /^-?\d{1,20}$/;
const DEEPEST = 16;

/**
 * Turns each string of digits into a BigInt, and each `{ table, labels, missing? }` into ids.
 * @param {Model} model @param {any} value @returns {any}
 */
export function readInputs(model, value, depth = 0) {
  if (typeof value === 'string' && DECIMAL.test(value)) return BigInt(value);
  if (typeof value !== 'object' || value === null) return value;
  if (depth > DEEPEST) throw new EmbagError('EMBAG_LIMIT', `the inputs are nested more than ${DEEPEST} deep`);
  if (Array.isArray(value)) return value.map((item) => readInputs(model, item, depth + 1));
  const { table, labels, ...options } = value;
  if (typeof table === 'string') return model.table(table).idsOf(labels, options);
  const fields = Object.entries(value);
  return Object.fromEntries(
    fields.map(([name, field]) => [name, isKeyNames(name, field) ? field : readInputs(model, field, depth + 1)]),
  );
}

/** A KeyedJaggedTensor's keys are names, even if they are all digits. @param {string} name @param {any} field */
const isKeyNames = (name, field) => name === 'keys' && Array.isArray(field) && typeof field[0] === 'string';

/** @param {any} value @returns {value is ArrayLike<unknown>} */
const isList = (value) => Array.isArray(value) || ArrayBuffer.isView(value);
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
    const bags = form.keys.map((key) => value?.[key]);
    return Math.max(...bags.map((given) => lengthOf(isList(given) ? given : (given?.lengths ?? given?.values))));
  }
  if (isList(value?.[0])) return value.length;
  return 'offsets' in form || 'lengths' in form ? 0 : lengthOf(value) / sampleSize(form.shape);
}

/** The size of the batch, which must be known before the work is done. @param {CompiledGraph} graph @param {any} inputs */
export function countSamples(graph, inputs) {
  const find = (/** @type {string} */ name) => inputs[name] ?? name.split('.').reduce((at, part) => at?.[part], inputs);
  return Math.ceil(Math.max(1, ...Object.entries(graph.inputs).map(([name, form]) => samplesOf(form, find(name)))));
}
