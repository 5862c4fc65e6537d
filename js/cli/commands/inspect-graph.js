// What `embag inspect` shows of a graph. Only `compile` checks one, so any part of it may be missing or odd here.
import { isRecord } from '../../arguments.js';
import { show } from '../../errors.js';
import { section, showShape } from '../terminal.js';

/** @import { TensorInfo } from '../../files/safetensors.js' */

/** @param {unknown} value @returns {any[]} */
const listOf = (value) => (Array.isArray(value) ? value : []);

/** @param {unknown} value */
const textOf = (value) => (typeof value === 'string' ? value : '?');

/** @param {Record<string, any>} graph @param {ReadonlyMap<string, TensorInfo>} tensors */
export function describeGraph({ inputs, nodes, outputs }, tensors) {
  const declared = Object.entries(isRecord(inputs) ? inputs : {}).filter(([, form]) => isRecord(form));
  const layers = listOf(nodes).filter((node) => isRecord(node) && (node.table ?? node.weight) !== undefined);
  return {
    inputs: declared.map(([name, { dtype = 'float32', shape, keys, offsets, lengths }]) => ({
      name,
      dtype: textOf(dtype),
      shape: shape && listOf(shape).map((size) => (typeof size === 'number' ? size : null)),
      keys: keys && listOf(keys).map(textOf),
      offsets: offsets && textOf(offsets),
      lengths: lengths && textOf(lengths),
    })),
    outputs: listOf(outputs).map(textOf),
    nodes: listOf(nodes).length,
    layers: layers.map(({ op, table, weight, key }) => {
      const reads = textOf(table ?? weight?.data);
      const tensor = table === undefined ? tensors.get(reads) : undefined;
      return { op: textOf(op), reads, key: key && textOf(key), shape: tensor?.shape, dtype: tensor?.dtype };
    }),
  };
}

/** @param {ReturnType<typeof describeGraph>} graph */
export function formatGraph({ inputs, outputs, layers }) {
  const inputRows = inputs.map(({ name, dtype, shape, keys, offsets, lengths }) => {
    const divider = offsets ?? lengths;
    const note = keys ? `keys ${keys.map(show).join(' ')}` : divider ? `lists divided by ${show(divider)}` : '';
    return [name, dtype, shape?.map((/** @type {number | null} */ size) => size ?? 'N').join(' × ') ?? '', note];
  });
  const outputRows = outputs.map((name) => [name]);
  const layerRows = layers.map(({ op, reads, key, shape, dtype }) => [
    key ? `${op} of ${show(key)}` : op,
    reads,
    shape ? showShape(shape) : '',
    dtype ?? '',
  ]);
  return [
    ...section('<<<<', ['input', 'type', 'shape', ''], inputRows),
    ...section('<', ['output'], outputRows),
    ...section('<<>>', ['layer', 'reads', 'shape', 'type'], layerRows),
  ];
}
