// Random valid graphs, and what a graph means when its operators are called one by one.
import { countOf, reference } from './reference.js';
import { between, pick, randomLayer, randomTensor } from './support.js';

/** The value of every output, by a set of operators with the reference's signatures. */
export function evaluate(graph, inputs, ops = reference) {
  const values = new Map();
  let last;
  const samplesOf = ([name, { shape }]) => (inputs[name].data ?? inputs[name]).length / countOf(shape.slice(1));
  const batch =
    Object.entries(graph.inputs)
      .map(samplesOf)
      .find((count) => count !== 1) ?? 1;
  for (const [name, form] of Object.entries(graph.inputs)) {
    const { data, scale, zeroPoint } = inputs[name];
    const given = data ?? inputs[name];
    const shape = [batch, ...form.shape.slice(1)];
    // One sample stands for all.
    const all = (data?.constructor ?? Float32Array).from({ length: countOf(shape) }, (_, i) => given[i % given.length]);
    last = data ? { data: all, shape, scale, zeroPoint } : { floats: all, shape };
    values.set(name, last);
  }
  for (const { op, name, input, inputs: pair, weight, ...options } of graph.nodes) {
    const x = input === undefined ? last : values.get(input);
    if (op === 'quantize') last = ops.quantize(x.floats, { shape: x.shape, ...options });
    else if (op === 'dequantize') last = { floats: ops.dequantize(x), shape: x.shape };
    else if (op === 'flatten') last = { ...x, shape: [x.shape[0], countOf(x.shape.slice(1))] };
    else if (op === 'add') last = ops.add(values.get(pair[0]), values.get(pair[1]), options);
    else last = weight ? ops[op](x, weight, options) : ops[op](x, options);
    if (name !== undefined) values.set(name, last);
  }
  return Object.fromEntries(graph.outputs.map((name) => [name, values.get(name).floats ?? values.get(name)]));
}

function convolutionOf(random, x) {
  const channels = x.shape[1];
  const groups = pick(random, [1, 1, 1, channels, channels % 2 ? 1 : 2]);
  const outputs = random.below(2) ? channels : groups * between(random, 1, groups > 2 ? 2 : 20);
  const taps = pick(random, [1, 3, 3]);
  const dilation = pick(random, [1, 1, 1, 2]);
  const geometry = { groups, dilation, stride: pick(random, [1, 1, 1, 2, [1, 2]]), padding: (taps >> 1) * dilation };
  return [[outputs, channels / groups, taps, taps], geometry];
}

/** A node that can read the value `x`. */
function nodeFor(random, x, values, dtype) {
  const { scale, zeroPoint } = randomTensor(random, [0], dtype);
  if (!x.data) return random.below(8) ? { op: 'quantize', scale, zeroPoint, dtype } : { op: 'flatten' };
  const relu = random.below(4) === 0;
  const forImages = x.shape.length === 4 ? ['conv2d', 'conv2d', 'conv2d', 'conv2d', 'upsampleNearest2d'] : [];
  const op = pick(random, ['relu', 'relu', 'add', 'add', 'dequantize', 'flatten', 'linear', ...forImages]);
  if (op === 'add') {
    const alike = values.filter((value) => value.data && String(value.shape) === String(x.shape));
    const other = pick(random, alike);
    return { op, inputs: [x.name, other.name], scale: x.scale + other.scale, zeroPoint, relu };
  }
  if (op === 'upsampleNearest2d') return { op, size: [between(random, 1, 9), between(random, 1, 19)] };
  if (op !== 'conv2d' && op !== 'linear') return { op };
  const [shape, geometry] = op === 'conv2d' ? convolutionOf(random, x) : [[between(random, 1, 12), x.shape.at(-1)]];
  const { weight, options } = randomLayer(random, x, shape, { relu, perChannel: random.below(2) === 0, ...geometry });
  return { op, weight, ...options };
}

/** A graph with branches, dead ends and values that are both read and returned, and inputs for it. */
export function randomGraph(random) {
  const dtype = pick(random, ['quint8', 'quint8', 'qint8']);
  const batch = between(random, 1, 3);
  const sample = random.below(5)
    ? [pick(random, [1, 3, 8, 16, 19]), between(random, 1, 6), between(random, 1, 7)]
    : [21];
  const shape = [pick(random, [null, batch]), ...sample];
  const graph = { inputs: {}, nodes: [], outputs: [] };
  const inputs = {};
  // The values of an empty batch, which is enough to know shapes and scales.
  const values = [];
  for (const name of ['a', 'b'].slice(random.below(2))) {
    const q = randomTensor(random, [batch, ...sample], dtype);
    const isFloat = random.below(3) > 0;
    inputs[name] = isFloat ? random.normals(q.data.length) : q;
    graph.inputs[name] = isFloat ? { shape } : { shape, dtype, scale: q.scale, zeroPoint: q.zeroPoint };
    values.push({ ...(isFloat ? {} : { ...q, data: q.data.slice(0, 0) }), name, shape: [0, ...sample] });
  }
  for (let left = between(random, 1, 9); left > 0; left--) {
    const x = random.below(4) ? values.at(-1) : pick(random, values);
    const node = { name: `n${left}`, ...nodeFor(random, x, values, dtype) };
    if (node.op !== 'add') node.input = x.name;
    graph.nodes.push(node);
    values.push({ ...formAfter(node, x, values), name: node.name });
  }
  graph.outputs = values.filter((value) => value === values.at(-1) || random.below(6) === 0).map(({ name }) => name);
  return { graph, inputs };
}

function formAfter(node, x, values) {
  if (node.op === 'dequantize') return { shape: x.shape };
  if (node.op === 'flatten') return { ...x, shape: [0, countOf(x.shape.slice(1))] };
  const declared = Object.fromEntries(values.map(({ name, shape }) => [name, { shape }]));
  const empty = Object.fromEntries(values.map((value) => [value.name, value.data ? value : new Float32Array(0)]));
  return evaluate({ inputs: declared, nodes: [node], outputs: [node.name] }, empty)[node.name];
}
