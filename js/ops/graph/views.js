// Where a value lies. Reshaping, permuting, slicing and expanding only make a new view, and move nothing.
import { countOf } from '../tensors.js';

/** @import { Buffer, List } from '../program.js' */
/** @import { Resident } from '../workspace.js' */
/** @import { Node } from './node.js' */

/**
 * Offsets and strides count elements. `sample` is the stride from one sample, or one value of a list, to the next.
 * @typedef {{ home: Buffer | Resident, offset: number, sample: number, shape: number[], strides: number[],
 *   dtype: Node['dtype'], isShared: boolean, list?: List }} View
 */

/** @param {Node['dtype']} dtype */
export const bytesOf = (dtype) => (dtype === 'int64' ? 8 : dtype.endsWith('8') ? 1 : 4);

/** Those of values that lie in order. @param {number[]} shape */
export const stridesOf = (shape) => shape.map((_, axis) => countOf(shape.slice(axis + 1)));

/** In a job, the address of a view's first element. @param {View} view */
export function addressOf({ home, offset, dtype }) {
  return { valueOf: () => ('blocks' in home ? home.blocks[0].address : home.address) + offset * bytesOf(dtype) };
}

/** The stride that steps through some axes as if they were one, if there is any. @param {number[]} shape @param {number[]} strides */
export function joinedStride(shape, strides) {
  const axes = [...shape.keys()].filter((axis) => shape[axis] > 1);
  const isEven = axes.every((axis, i) => i === 0 || strides[axes[i - 1]] === strides[axis] * shape[axis]);
  if (!isEven) return undefined;
  return axes.length > 0 ? strides[axes[axes.length - 1]] : 1;
}

/** Whether each sample lies in order, in one piece. @param {View} view */
export const isCompact = ({ shape, strides }) => joinedStride(shape, strides) === 1;

/** A compact view in another shape. @param {View} view @param {number[]} shape @returns {View} */
export const reshape = (view, shape) => ({ ...view, shape, strides: stridesOf(shape) });

/** Any view in another shape, unless an axis of that would step unevenly. @param {View} view @param {number[]} shape @returns {View | undefined} */
export function reshapeInPlace(view, shape) {
  const own = view.shape.flatMap((size, axis) => (size > 1 ? [{ size, stride: view.strides[axis] }] : []));
  const strides = [];
  // From the last axis, each takes its size out of a stretch of evenly spaced elements.
  let stretch = { size: 1, stride: 1 };
  for (let axis = shape.length - 1; axis >= 0; axis--) {
    while (stretch.size % shape[axis]) {
      const next = /** @type {typeof stretch} */ (own.pop());
      if (stretch.size > 1 && next.stride !== stretch.size * stretch.stride) return undefined;
      stretch = stretch.size > 1 ? { size: stretch.size * next.size, stride: stretch.stride } : next;
    }
    strides[axis] = stretch.stride;
    stretch = { size: stretch.size / shape[axis], stride: stretch.stride * shape[axis] };
  }
  return { ...view, shape, strides };
}

/** @param {View} view @param {number[]} shape @returns {View} */
export function expand(view, shape) {
  const added = shape.length - view.shape.length;
  const strides = shape.map((_, axis) => (view.shape[axis - added] > 1 ? view.strides[axis - added] : 0));
  return { ...view, shape, strides };
}

/** @param {View} view @param {number[]} axes @returns {View} */
export function permute(view, axes) {
  return { ...view, shape: axes.map((axis) => view.shape[axis]), strides: axes.map((axis) => view.strides[axis]) };
}

/** @param {View} view @param {number} axis @param {number} start @param {number[]} shape @returns {View} */
export function slice(view, axis, start, shape, step = 1) {
  const strides = view.strides.map((stride, i) => (i === axis && shape[i] > 1 ? stride * step : stride));
  return { ...view, offset: view.offset + start * view.strides[axis], shape, strides };
}

/** Windows along an axis, with a new last axis that runs through each. @param {View} view @param {number} axis @param {number[]} shape @param {number} step @returns {View} */
export function unfold(view, axis, shape, step) {
  return { ...view, shape, strides: [...slice(view, axis, 0, shape, step).strides, view.strides[axis]] };
}

/**
 * The fields of a Mapping but its formula. Axes that every view steps through evenly become one, so that rows are long.
 * @param {View} target
 * @param {View[]} operands
 */
export function mappingOf(target, operands) {
  const views = [target, ...operands.map((view) => expand(view, target.shape))];
  const sizes = [1];
  const strides = views.map(({ sample }) => [sample]);
  const hasOneSample = target.isShared && !target.list;
  for (const [axis, size] of target.shape.entries()) {
    if (size === 1) continue;
    const last = sizes.length - 1;
    const joins =
      (hasOneSample && sizes[last] === 1) || views.every((view, i) => strides[i][last] === view.strides[axis] * size);
    if (joins) sizes[last] *= size;
    else sizes.push(size);
    for (const [i, view] of views.entries()) strides[i][sizes.length - 1] = view.strides[axis];
  }
  const [to, a, b = a, c = a] = views.map((view, i) => {
    return { data: addressOf(view), strides: strides[i].map((stride) => stride * bytesOf(view.dtype)) };
  });
  return { rank: sizes.length, sizes, target: to, a, b, c };
}
