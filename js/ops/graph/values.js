// The floats, ids and truths of a request's inputs, flat or nested.
import { Type } from '../../../generated/bridge.js';
import { allocate, typedArrayName } from '../../arguments.js';
import { mustBe } from '../../errors.js';
import { elementOf, floats, input, integers, isNested, nested } from '../../tables/arrays.js';
import { isList } from '../encodings.js';
import { showBatch } from '../operators.js';
import { countOf } from '../tensors.js';

/** @import { Input } from '../../tables/arrays.js' */

/** Whether it has a list for each sample, of which there may be none. @param {unknown} value @returns {value is readonly unknown[]} */
export const isLists = (value) => isNested(value) || (Array.isArray(value) && value.length === 0);

/**
 * The innermost lists of nested arrays, which must have the shape, and what each is called.
 * @param {readonly unknown[]} samples
 * @param {number[]} shape
 * @param {string} subject
 */
function innermostLists(samples, shape, subject) {
  /** @param {number} depth */
  const namer = (depth) => (/** @type {number} */ list) => {
    const inner = shape
      .slice(0, depth)
      .map((size, axis) => `[${Math.floor(list / countOf(shape.slice(axis + 1, depth))) % size}]`);
    return `${subject}[${Math.floor(list / countOf(shape.slice(0, depth)))}]${inner.join('')}`;
  };
  let lists = samples;
  for (const [depth, size] of shape.entries()) {
    const wrong = lists.findIndex((list) => !isList(list) || list.length !== size);
    if (wrong >= 0) throw mustBe(namer(depth)(wrong), `a list of ${size}, to fill ${showBatch(shape)}`, lists[wrong]);
    if (depth + 1 < shape.length) lists = lists.flatMap((list) => Array.from(/** @type {unknown[]} */ (list)));
  }
  return { lists, nameList: namer(shape.length - 1) };
}

/** Calls `visit` with each element as the caller passed it. @param {Input} from @param {(value: any, position: number) => void} visit */
function forEachGiven({ given, lengths, length }, visit) {
  let position = 0;
  for (const [i, count] of (lengths ?? [length]).entries()) {
    const list = /** @type {ArrayLike<unknown>} */ (lengths ? given[i] : given);
    for (let at = 0; at < count; at++) visit(list[at], position++);
  }
}

/** @param {Input} from @param {number} position @param {string} expected @param {'EMBAG_ID' | 'EMBAG_NOT_FINITE'} [code] */
export function wrongElement(from, position, expected, code) {
  const { name, value } = elementOf(from, position);
  return mustBe(name, expected, value, code, { position });
}

/** Integers that were read as ids, with those that are no int32 made whole again. @param {Input} ids @returns {Input} */
function withWideIntegers(ids) {
  if (ids.type === Type.I64 || (ids.type === Type.I32 && (ids.data === ids.given || !hasNegative(ids.data))))
    return ids;
  const data = allocate(BigInt64Array, ids.length);
  forEachGiven(ids, (value, position) => {
    const isExact = typeof value === 'bigint' ? BigInt.asIntN(64, value) === value : Number.isSafeInteger(value);
    if (!isExact)
      throw wrongElement(ids, position, 'an int64: a BigInt, or an integer that a number holds exactly', 'EMBAG_ID');
    data[position] = BigInt(value);
  });
  return { ...ids, type: Type.I64, data };
}

/** @param {ArrayLike<any>} values */
function hasNegative(values) {
  let bits = 0;
  for (let i = 0; i < values.length; i++) bits |= values[i];
  return bits < 0;
}

/** @param {Input} given @returns {Input} */
function asTruths(given) {
  const data = allocate(Float32Array, given.length);
  forEachGiven(given, (value, position) => {
    if (![false, true, 0, 1].includes(value)) throw wrongElement(given, position, 'true, false, 1 or 0');
    data[position] = Number(value);
  });
  return { ...given, type: Type.F32, data };
}

/** What is no number was read as NaN, which the graph would take for a missing value. @param {Input} values */
export function checkNumbers(values) {
  if (values.data === values.given) return;
  forEachGiven(values, (value, position) => {
    if (typeof value !== 'number') throw wrongElement(values, position, 'a number');
  });
}

/**
 * @param {unknown} value
 * @param {'float32' | 'int64' | 'bool'} dtype
 * @param {number[] | undefined} shape of one sample, or nothing for lists of any lengths
 * @param {string} subject
 * @returns {Input}
 */
export function readValues(value, dtype, shape, subject) {
  const isFloat = dtype === 'float32';
  let read;
  if (isNested(value) && shape?.length !== 0) {
    const { lists, nameList } = shape ? innermostLists(value, shape, subject) : { lists: value, nameList: undefined };
    read = nested(isFloat ? Type.F32 : Type.I32, lists, subject, nameList);
  } else if (dtype === 'bool' && typedArrayName(value) === 'Float32Array') {
    read = input(Type.F32, /** @type {Float32Array} */ (value), subject);
  } else {
    read = isFloat ? floats(value, subject) : integers(value, subject);
  }
  if (shape && read.length % countOf(shape)) throw mustBe(subject, `of a length that fills ${showBatch(shape)}`, value);
  return isFloat ? read : dtype === 'bool' ? asTruths(read) : withWideIntegers(read);
}
