// What `embag inspect` shows of a graph. Only `compile` checks one, so any part of it may be missing or odd here.
import { isRecord } from '../../arguments.js';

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
