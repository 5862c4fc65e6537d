// The steps of the int8 nodes. Users hold images as NCHW, and convolutions want them channels-last, as NHWC. An image
// stays in NHWC for as long as it can, and `quantize` and `dequantize` change the layout as they convert.
import { addition, conversion, convolution, upsampling } from '../program.js';
import { countOf } from '../tensors.js';

/** @import { Buffer, Conversion, Step } from '../program.js' */
/** @import { Encoding } from '../tensors.js' */
/** @import { Emitter, View } from './emitter.js' */
/** @import { Node } from './ir.js' */

/** @typedef {'nchw' | 'nhwc'} Layout */

/** @param {Node} node */
const encodingOf = (node) => /** @type {Encoding} */ (node.encoding);

/** Whether the two layouts differ. @param {Node} node */
const hasLayouts = ({ shape }) => shape.length === 3 && shape[0] > 1 && shape[1] * shape[2] > 1;

/**
 * What is already in NHWC is most likely on its way to another convolution.
 * @param {Emitter} emitter
 * @param {Node[]} nodes
 */
const bestLayout = (emitter, nodes) => (nodes.some((node) => emitter.channelsLast.has(node)) ? 'nhwc' : 'nchw');

/**
 * Adds the step that writes a node in a layout.
 * @param {Emitter} emitter
 * @param {Node} node
 * @param {Layout} layout
 * @param {Buffer[]} sources
 * @param {(buffers: Buffer[]) => Step} make
 */
function emit(emitter, node, layout, sources, make) {
  const target = emitter.newView({ shape: node.shape, dtype: node.dtype, isShared: node.isShared });
  (layout === 'nhwc' && hasLayouts(node) ? emitter.channelsLast : emitter.views).set(node, target);
  return emitter.add(node, target, make([...sources, /** @type {Buffer} */ (target.storage)]));
}

/**
 * Adds the step that converts a node's input from one layout to another.
 * @param {Emitter} emitter
 * @param {Conversion} kind
 * @param {Node} node
 * @param {[Node, Layout]} source
 * @param {Layout} layout
 * @param {Encoding} encoding
 */
function convert(emitter, kind, node, [input, from], layout, encoding) {
  const count = countOf(node.shape);
  // The kernel transposes a matrix: [channels][pixels] or [pixels][channels]. With one row, it keeps the order.
  let rows = 1;
  if (from !== layout && hasLayouts(node)) rows = from === 'nchw' ? node.shape[0] : count / node.shape[0];
  const sources = [bufferOf(emitter, input, from, node)];
  return emit(emitter, node, layout, sources, (buffers) => conversion(kind, buffers, rows, count / rows, encoding));
}

/**
 * Where codes lie in a layout, after the step that brings them there.
 * @param {Emitter} emitter
 * @param {Node} node
 * @param {Layout} layout
 * @returns {View}
 */
export function readCodes(emitter, node, layout) {
  const wanted = hasLayouts(node) ? layout : 'nchw';
  const found = (wanted === 'nhwc' ? emitter.channelsLast : emitter.views).get(node);
  if (found) return found;
  const other = wanted === 'nhwc' ? 'nchw' : 'nhwc';
  // A quantize node is lowered for its first reader, so that it writes the layout which that wants.
  if (node.op === 'quantize' && !emitter.views.has(node) && !emitter.channelsLast.has(node)) {
    return convert(emitter, 'quantize', node, [node.inputs[0], 'nchw'], wanted, encodingOf(node));
  }
  if (wanted === 'nchw' && !emitter.channelsLast.has(node)) return emitter.read(node);
  return convert(emitter, 'rearrange', node, [node, other], wanted, { ...encodingOf(node), relu: false });
}

/**
 * A buffer that holds just this node, for one that reads it.
 * @param {Emitter} emitter
 * @param {Node} node
 * @param {Layout} layout
 * @param {Node} reader
 */
function bufferOf(emitter, node, layout, reader) {
  return emitter.whole(node, reader.isShared, node.encoding ? readCodes(emitter, node, layout) : emitter.read(node))
    .storage;
}

/**
 * Adds a step whose inputs and result have one layout.
 * @param {Emitter} emitter
 * @param {Node} node
 * @param {Layout} layout
 * @param {(buffers: Buffer[]) => Step} make
 */
function apply(emitter, node, layout, make) {
  const sources = node.inputs.map((input) => bufferOf(emitter, input, layout, node));
  emit(emitter, node, layout, sources, make);
}

/** @param {Emitter} emitter @param {Node} node */
function layer(emitter, node) {
  const result = /** @type {any} */ (node);
  apply(emitter, node, node.op === 'conv2d' ? 'nhwc' : 'nchw', (buffers) =>
    convolution(buffers, encodingOf(node.inputs[0]), result),
  );
}

/** @type {Record<string, (emitter: Emitter, node: Node) => void>} */
export const INT8_LOWERINGS = {
  dequantize(emitter, node) {
    const [input] = node.inputs;
    convert(emitter, 'dequantize', node, [input, bestLayout(emitter, node.inputs)], 'nchw', encodingOf(input));
  },
  relu(emitter, node) {
    const layout = bestLayout(emitter, node.inputs);
    convert(emitter, 'rearrange', node, [node.inputs[0], layout], layout, encodingOf(node));
  },
  add(emitter, node) {
    const encodings = [...node.inputs, node].map(encodingOf);
    apply(emitter, node, bestLayout(emitter, node.inputs), (buffers) =>
      addition(buffers, countOf(node.shape), encodings),
    );
  },
  upsampleNearest2d(emitter, node) {
    const layout = bestLayout(emitter, node.inputs);
    const [planes, channels] = layout === 'nchw' ? [node.shape[0], 1] : [1, node.shape[0]];
    apply(emitter, node, layout, (buffers) => upsampling(buffers, planes, channels, node.resizes));
  },
  conv2d: layer,
  linear: layer,
};
