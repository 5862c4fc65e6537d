// The steps of the int8 nodes. Users hold images as planes (CHW), and convolutions want pixels (HWC). An image stays in
// pixels for as long as it can, and `quantize` and `dequantize` change the layout as they convert.
import { addition, conversion, convolution, upsampling } from '../code-steps.js';
import { countOf } from '../tensors.js';

/** @import { Conversion } from '../code-steps.js' */
/** @import { Encoding } from '../encodings.js' */
/** @import { Buffer, Step } from '../program.js' */
/** @import { Emitter } from './emitter.js' */
/** @import { Node } from './node.js' */
/** @import { View } from './views.js' */

/** @typedef {'planes' | 'pixels'} Layout */

/** @param {Node} node */
const encodingOf = (node) => /** @type {Encoding} */ (node.encoding);

/** Whether the two layouts differ. @param {Node} node */
const hasLayouts = ({ shape }) => shape.length === 3 && shape[0] > 1 && shape[1] * shape[2] > 1;

/** What is already in pixels is most likely on its way to another convolution. @param {Emitter} to @param {Node[]} nodes */
const bestLayout = (to, nodes) => (nodes.some((node) => to.pixels.has(node)) ? 'pixels' : 'planes');

/**
 * Adds the step that writes a node in a layout.
 * @param {Emitter} to
 * @param {Node} node
 * @param {Layout} layout
 * @param {Buffer[]} sources
 * @param {(buffers: Buffer[]) => Step} make
 */
function emit(to, node, layout, sources, make) {
  const target = to.newView({ shape: node.shape, dtype: node.dtype, isShared: node.isShared });
  (layout === 'pixels' && hasLayouts(node) ? to.pixels : to.views).set(node, target);
  return to.add(node, target, make([...sources, /** @type {Buffer} */ (target.home)]));
}

/**
 * @param {Emitter} to
 * @param {Conversion} kind
 * @param {Node} node
 * @param {[Node, Layout]} source
 * @param {Layout} layout
 * @param {Encoding} encoding
 */
function convert(to, kind, node, [input, from], layout, encoding) {
  const count = countOf(node.shape);
  const rows = from === layout || !hasLayouts(node) ? 1 : from === 'planes' ? node.shape[0] : count / node.shape[0];
  const sources = [bufferOf(to, input, from, node)];
  return emit(to, node, layout, sources, (buffers) => conversion(kind, buffers, rows, count / rows, encoding));
}

/** Where codes lie in a layout, after the step that brings them there. @param {Emitter} to @param {Node} node @param {Layout} layout @returns {View} */
export function readCodes(to, node, layout) {
  const wanted = hasLayouts(node) ? layout : 'planes';
  const found = (wanted === 'pixels' ? to.pixels : to.views).get(node);
  if (found) return found;
  const other = wanted === 'pixels' ? 'planes' : 'pixels';
  // This waits for its first reader, to write the layout that is wanted.
  if (node.op === 'quantize' && !to.views.has(node) && !to.pixels.has(node)) {
    return convert(to, 'quantize', node, [node.inputs[0], 'planes'], wanted, encodingOf(node));
  }
  if (wanted === 'planes' && !to.pixels.has(node)) return to.read(node);
  return convert(to, 'rearrange', node, [node, other], wanted, { ...encodingOf(node), relu: false });
}

/** @param {Emitter} to @param {Node} node @param {Layout} layout @param {Node} reader */
function bufferOf(to, node, layout, reader) {
  return to.whole(node, reader.isShared, node.encoding ? readCodes(to, node, layout) : to.read(node)).home;
}

/** @param {Emitter} to @param {Node} node @param {Layout} layout @param {(buffers: Buffer[]) => Step} make */
function apply(to, node, layout, make) {
  const sources = node.inputs.map((input) => bufferOf(to, input, layout, node));
  emit(to, node, layout, sources, make);
}

/** @param {Emitter} to @param {Node} node */
function layer(to, node) {
  const result = /** @type {any} */ (node);
  apply(to, node, node.op === 'conv2d' ? 'pixels' : 'planes', (buffers) =>
    convolution(buffers, encodingOf(node.inputs[0]), result),
  );
}

/** @type {Record<string, (to: Emitter, node: Node) => void>} */
export const ON_CODES = {
  dequantize(to, node) {
    convert(
      to,
      'dequantize',
      node,
      [node.inputs[0], bestLayout(to, node.inputs)],
      'planes',
      encodingOf(node.inputs[0]),
    );
  },
  relu(to, node) {
    const layout = bestLayout(to, node.inputs);
    convert(to, 'rearrange', node, [node.inputs[0], layout], layout, encodingOf(node));
  },
  add(to, node) {
    const encodings = [...node.inputs, node].map(encodingOf);
    apply(to, node, bestLayout(to, node.inputs), (buffers) => addition(buffers, countOf(node.shape), encodings));
  },
  upsampleNearest2d(to, node) {
    const layout = bestLayout(to, node.inputs);
    const [planes, channels] = layout === 'planes' ? [node.shape[0], 1] : [1, node.shape[0]];
    apply(to, node, layout, (buffers) => upsampling(buffers, planes, channels, node.resizes));
  },
  conv2d: layer,
  linear: layer,
};
