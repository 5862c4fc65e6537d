// Reads a graph's `inputs`.
import {
  checkChoice,
  checkDistinct,
  checkFlag,
  checkLimit,
  checkOptions,
  checkStrings,
  isRecord,
} from '../../arguments.js';
import { mustBe, show } from '../../errors.js';
import { checkEncoding, QTYPES } from '../encodings.js';
import { MOST_NAMES } from '../limits.js';
import { checkSample } from '../operators.js';
import { checkShape } from '../tensors.js';

/** @import { Node } from './node.js' */

/**
 * An input's node also has its `name`, the `subject` that messages of `run` give it, and `form`, a copy of what declared
 * it. A tensor or a list has `array`, its number among a request's arrays. A jagged input has a node in `keys` for each
 * key, and offsets or lengths have the inputs that they divide in `lists`.
 * @typedef {{ inputs: Node[], batch: number | null, arrayCount: number, listCount: number }} Declarations
 */

/** @type {Record<string, string[]>} */
const FIELDS = {
  float32: ['shape', 'offsets', 'lengths'],
  int64: ['shape', 'offsets', 'lengths'],
  bool: ['shape'],
  ...Object.fromEntries(QTYPES.map((dtype) => [dtype, ['shape', 'scale', 'zeroPoint']])),
  offsets: ['includeLastOffset'],
  jagged: ['keys'],
};

/** @param {unknown} value @param {string} subject @returns {unknown[]} */
export function checkList(value, subject, most = MOST_NAMES) {
  if (!Array.isArray(value) || value.length === 0) throw mustBe(subject, 'an array that is not empty', value);
  checkLimit(value.length, most, subject, 'entries');
  return Array.from(value);
}

/** @param {string} name @param {unknown} given @returns {Node} */
function readInput(name, given) {
  const owner = `compile: input ${show(name)}`;
  if (!isRecord(given)) throw mustBe(owner, 'an object with a shape', given);
  const dtype = checkChoice(
    given.dtype === undefined ? 'float32' : given.dtype,
    Object.keys(FIELDS),
    `${owner}: dtype`,
  );
  /** @type {Record<string, any>} */
  const form = { ...checkOptions(given, ['dtype', ...FIELDS[dtype]], owner), dtype };
  /** @type {Node} */
  const node = {
    op: 'input',
    inputs: [],
    shape: [],
    dtype: dtype === 'bool' ? 'float32' : form.dtype,
    owner,
    name,
    form,
  };
  node.subject = `run: input ${show(name)}`;
  if (dtype === 'offsets') checkFlag(form.includeLastOffset, `${owner}: includeLastOffset`);
  if (dtype === 'jagged') {
    form.keys = checkStrings(checkList(form.keys, `${owner}: keys`), `${owner}: keys`);
    checkDistinct(form.keys, `${owner}: keys`);
  }
  if (!FIELDS[dtype].includes('shape')) return node;

  form.shape = checkList(form.shape, `${owner}: shape`);
  const [, ...shape] = checkShape(form.shape[0] === null ? [1, ...form.shape.slice(1)] : form.shape, `${owner}: shape`);
  node.shape = checkSample(shape, owner);
  if (FIELDS[dtype].includes('scale')) node.encoding = checkEncoding(form, form.dtype, `${owner}: `);
  return node;
}

/** @param {Record<string, unknown>} form */
const hasLists = ({ offsets, lengths }) => offsets !== undefined || lengths !== undefined;

/** The input that divides another into lists. @param {Node} node @param {Map<unknown, Node>} byName */
function findDivider({ form, owner }, byName) {
  const field = form.offsets === undefined ? 'lengths' : 'offsets';
  const divider = byName.get(form[field]);
  if (field === 'offsets' && form.lengths !== undefined) {
    throw mustBe(`${owner}: lengths`, 'absent, since it has offsets', form.lengths);
  }
  const holdsLengths = divider?.dtype === 'int64' && divider.shape.length === 0 && !hasLists(divider.form);
  if (!divider || (field === 'offsets' ? divider.dtype !== 'offsets' : !holdsLengths)) {
    const expected = field === 'offsets' ? 'offsets' : 'one int64 for each sample';
    throw mustBe(`${owner}: ${field}`, `the name of an input of ${expected}`, form[field], 'EMBAG_NAME');
  }
  if (form.shape.length > 1 || form.shape[0] !== null) {
    throw mustBe(`${owner}: shape`, `[null], since it has ${field}`, form.shape);
  }
  return divider;
}

/** @param {unknown} given @returns {Declarations} */
export function readDeclarations(given) {
  const entries = isRecord(given) ? Object.entries(given) : [];
  if (entries.length === 0) throw mustBe('compile: inputs', 'an object that names at least one input', given);
  checkLimit(entries.length, MOST_NAMES, 'compile: inputs', 'entries');
  const inputs = entries.map(([name, form]) => readInput(name, form));
  const byName = new Map(inputs.map((node) => [node.name, node]));

  let [arrayCount, listCount] = [0, 0];
  for (const node of inputs) {
    if (node.form.shape) node.array = arrayCount++;
    if (node.dtype !== 'jagged') continue;
    checkLimit(listCount + node.form.keys.length, MOST_NAMES, 'compile: inputs', 'keys and offsets');
    const keyNode = (/** @type {string} */ key) => {
      const subject = `${node.subject}, key ${show(key)}`;
      return {
        op: 'key',
        inputs: [],
        shape: [],
        dtype: 'int32',
        owner: node.owner,
        subject,
        list: listCount++,
        jagged: node,
      };
    };
    node.keys = new Map(node.form.keys.map((/** @type {string} */ key) => [key, keyNode(key)]));
  }

  const tensors = inputs.filter(({ form }) => form.shape && !hasLists(form));
  const batch = tensors[0]?.form.shape[0] ?? null;
  for (const { form, owner } of tensors) {
    if (form.shape[0] !== batch)
      throw mustBe(`${owner}: shape[0]`, `${batch}, the batch of the first input`, form.shape[0]);
  }
  for (const node of inputs.filter(({ form }) => hasLists(form))) {
    const divider = findDivider(node, byName);
    divider.lists ??= [];
    node.list = divider.lists[0]?.list ?? listCount++;
    divider.lists.push(node);
  }
  return { inputs, batch, arrayCount, listCount };
}
