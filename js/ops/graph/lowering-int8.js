// The steps of the int8 nodes. Users hold images as NCHW, and convolutions want them channels-last, as NHWC. An image
// stays in NHWC for as long as it can, and `quantize` and `dequantize` change the layout as they convert.
import { addition, conversion, convolution, upsampling } from '../program.js';
import { countOf } from '../tensors.js';

/** @import { LayerResult } from '../operators.js' */
/** @import { Buffer, Conversion, Step } from '../program.js' */
/** @import { Encoding } from '../tensors.js' */
/** @import { Emitter, View } from './emitter.js' */
/** @import { Node } from './ir.js' */

/** @typedef {'nchw' | 'nhwc'} Layout */
/**
 * The layouts that a step reads and writes, which are the same by default. Its inputs are its node's by default.
 * @typedef {{ from: Layout, to?: Layout, inputs?: Node[] }} Route
 */

/** @param {Node} node */
const encodingOf = (node) => /** @type {Encoding} */ (node.encoding);

/** Whether the two layouts differ. @param {Node} node */
const hasLayouts = ({ shape }) => shape.length === 3 && shape[0] > 1 && shape[1] * shape[2] > 1;

/**
 * What is already in NHWC is most likely on its way to another convolution.
 * @param {Emitter} emitter
 * @param {Node} node
 * @returns {Layout}
 */
const bestLayout = ({ channelsLast }, { inputs }) =>
  inputs.some((input) => channelsLast.has(input)) ? 'nhwc' : 'nchw';

/**
 * Adds the step that writes a node. `make` is given a buffer for each input, and then the result's.
 * @param {Emitter} emitter
 * @param {Node} node
 * @param {Route} route
 * @param {(buffers: Buffer[]) => Step} make
 */
function emit(emitter, node, { from, to = from, inputs = node.inputs }, make) {
  const { shape, dtype, isShared } = node;
  const read = (/** @type {Node} */ input) => (input.encoding ? readCodes(emitter, input, from) : emitter.read(input));
  const sources = inputs.map((input) => emitter.whole(input, isShared, read(input)).storage);
  const target = emitter.newView({ shape, dtype, isShared });
  (to === 'nhwc' && hasLayouts(node) ? emitter.channelsLast : emitter.views).set(node, target);
  return emitter.add(node, target, make([...sources, /** @type {Buffer} */ (target.storage)]));
}

/**
 * Adds a step that converts each value, and may change the layout as it does.
 * @param {Emitter} emitter
 * @param {Node} node
 * @param {Route} route
 * @param {Conversion} kind
 * @param {Encoding} encoding
 */
function convert(emitter, node, route, kind, encoding) {
  const { from, to = from } = route;
  const count = countOf(node.shape);
  // The kernel transposes a matrix: [channels][pixels] or [pixels][channels]. With one row, it keeps the order.
  let rows = 1;
  if (from !== to && hasLayouts(node)) rows = from === 'nchw' ? node.shape[0] : count / node.shape[0];
  return emit(emitter, node, route, (buffers) => conversion(kind, buffers, rows, count / rows, encoding));
}

/**
 * Where codes lie in a layout, after the step that brings them there.
 * @param {Emitter} emitter
 * @param {Node} node
 * @param {Layout} layout
 * @returns {View}
 */
export function readCodes(emitter, node, layout) {
  const to = hasLayouts(node) ? layout : 'nchw';
  const [inNchw, inNhwc] = [emitter.views.get(node), emitter.channelsLast.get(node)];
  const found = to === 'nchw' ? inNchw : inNhwc;
  if (found) return found;
  // A quantize node is lowered for its first reader, so that it writes the layout which that wants.
  if (node.op === 'quantize' && !inNchw && !inNhwc) {
    return convert(emitter, node, { from: 'nchw', to }, 'quantize', encodingOf(node));
  }
  if (to === 'nchw' && !inNhwc) return emitter.read(node);
  const from = to === 'nchw' ? 'nhwc' : 'nchw';
  return convert(emitter, node, { from, to, inputs: [node] }, 'rearrange', { ...encodingOf(node), relu: false });
}

/** @param {Emitter} emitter @param {Node} node */
function layer(emitter, node) {
  const from = node.op === 'conv2d' ? 'nhwc' : 'nchw';
  const result = /** @type {Node & LayerResult} */ (node);
  emit(emitter, node, { from }, (buffers) => convolution(buffers, encodingOf(node.inputs[0]), result));
}

/** @type {Record<string, (emitter: Emitter, node: Node) => void>} */
export const INT8_LOWERINGS = {
  dequantize: (emitter, node) =>
    convert(emitter, node, { from: bestLayout(emitter, node), to: 'nchw' }, 'dequantize', encodingOf(node.inputs[0])),
  relu: (emitter, node) => convert(emitter, node, { from: bestLayout(emitter, node) }, 'rearrange', encodingOf(node)),
  add(emitter, node) {
    const encodings = [...node.inputs, node].map(encodingOf);
    const from = bestLayout(emitter, node);
    emit(emitter, node, { from }, (buffers) => addition(buffers, countOf(node.shape), encodings));
  },
  upsampleNearest2d(emitter, node) {
    const from = bestLayout(emitter, node);
    const [planes, channels] = from === 'nchw' ? [node.shape[0], 1] : [1, node.shape[0]];
    emit(emitter, node, { from }, (buffers) => upsampling(buffers, planes, channels, node.resizes));
  },
  conv2d: layer,
  linear: layer,
};
