// What a model holds besides tables: tensors, metadata and graphs, each under a name.
import { Type } from '../../generated/bridge.js';
import { MAX_KEYS, writeWidening } from '../../generated/tables.js';
import { allocate, checkLimit, checkOptions, entriesOf, isRecord, typedArrayName } from '../arguments.js';
import { EmbagError, mustBe, show, showList } from '../errors.js';
import { floatResult, input } from '../tables/arrays.js';
import { withKernels } from '../tables/kernels.js';
import { hostArray, resultOf } from '../wasm/instance.js';

/** @import { Tensor, TensorData } from '../types/index.js' */

export const checkTableCount = (/** @type {number} */ count) => checkLimit(count, MAX_KEYS, 'the model', 'tables');

/**
 * The entry of that name, or the only one if no name is given.
 * @template T
 * @param {ReadonlyMap<string, T>} entries
 * @param {string | undefined} name
 * @param {'table' | 'tensor' | 'graph'} kind
 * @param {ReadonlyMap<string, unknown>} [others] the model's entries of the other kind
 */
export function pick(entries, name, kind, others) {
  const takesOnly = name === undefined && kind !== 'tensor' && entries.size === 1;
  const entry = takesOnly ? [...entries.values()][0] : entries.get(/** @type {string} */ (name));
  if (entry !== undefined) return entry;
  const asker = kind === 'graph' ? 'the option graph' : `${kind}()`;
  const problem = name === undefined ? `${asker} needs a name` : `there is no ${kind} ${show(name)}`;
  const rest = others?.size ? `. It also holds ${showList([...others.keys()])}` : '';
  throw new EmbagError('EMBAG_NAME', `${problem}; the model's ${kind}s are: ${showList([...entries.keys()])}${rest}`);
}

/** The name, with `_` added until nothing has it. @param {string} name @param {{ has(name: string): boolean }} taken */
export function freeName(name, taken) {
  while (taken.has(name)) name += '_';
  return name;
}

// ---- Tensors and metadata, as safetensors allows them

/** @typedef {{ new (from: any): TensorData, BYTES_PER_ELEMENT: number, name: string }} ArrayType */

/**
 * The array that holds each type's elements or, where JavaScript has none, their bits.
 * @type {Map<string, ArrayType>}
 */
export const DTYPES = new Map(
  Object.entries({
    F64: Float64Array,
    F32: Float32Array,
    F16: Uint16Array,
    BF16: Uint16Array,
    I64: BigInt64Array,
    U64: BigUint64Array,
    I32: Int32Array,
    U32: Uint32Array,
    I16: Int16Array,
    U16: Uint16Array,
    I8: Int8Array,
    U8: Uint8Array,
    BOOL: Uint8Array,
    C64: Float32Array,
    F8_E4M3: Uint8Array,
    F8_E5M2: Uint8Array,
    F8_E8M0: Uint8Array,
    F8_E4M3FNUZ: Uint8Array,
    F8_E5M2FNUZ: Uint8Array,
    F6_E2M3: Uint8Array,
    F6_E3M2: Uint8Array,
    F4: Uint8Array,
  }),
);

/** For the types whose element is not one element of their array. @type {Record<string, number | undefined>} */
const ODD_BITS = { C64: 64, F6_E2M3: 6, F6_E3M2: 6, F4: 4 };

/** @param {unknown} value */
export const isCount = (value) => Number.isSafeInteger(value) && Number(value) >= 0;

/**
 * The array type and size of a tensor.
 * @param {string} name
 * @param {{ dtype?: any, shape?: any }} tensor
 */
export function measureTensor(name, { dtype, shape }) {
  const type = DTYPES.get(dtype);
  if (!type) throw mustBe(`the dtype of tensor ${show(name)}`, `one of ${showList([...DTYPES.keys()])}`, dtype);
  // Unlike `every`, this visits the holes of a sparse array.
  const isShape = Array.isArray(shape) && shape.findIndex((size) => !isCount(size)) < 0;
  if (!isShape) throw mustBe(`the shape of tensor ${show(name)}`, 'a list of sizes', shape);
  const length = shape.includes(0) ? 0 : shape.reduce((product, size) => product * size, 1);
  const byteLength = (length * (ODD_BITS[dtype] ?? 8 * type.BYTES_PER_ELEMENT)) / 8;
  if (byteLength % 1) throw mustBe(`the elements of tensor ${show(name)}`, 'a whole number of bytes', byteLength);
  return { type, byteLength };
}

/** A checked tensor whose data no caller can reach, so that models share it and never copy it. */
export class OwnTensor {
  /**
   * Keeps `data` itself, and no copy.
   * @param {string} dtype
   * @param {number[]} shape
   * @param {TensorData} data
   */
  constructor(dtype, shape, data) {
    this.dtype = dtype;
    this.shape = shape;
    this.data = data;
  }
}

/** @param {string} name @param {Tensor} tensor @returns {Tensor} */
export function checkTensor(name, tensor) {
  const { dtype, shape, data } = checkOptions(tensor, ['dtype', 'shape', 'data'], `tensor ${show(name)}`);
  const { type, byteLength } = measureTensor(name, { dtype, shape });
  if (typedArrayName(data) !== type.name || data?.byteLength !== byteLength) {
    const expected = `a ${type.name} of length ${byteLength / type.BYTES_PER_ELEMENT}`;
    throw mustBe(`the data of tensor ${show(name)}`, expected, data);
  }
  return { dtype: String(dtype), shape: [...(shape ?? [])], data };
}

/** @param {Tensor} tensor @returns {Tensor} */
export const copyTensor = ({ dtype, shape, data }) => ({
  dtype,
  shape: [...shape],
  data: allocate(/** @type {ArrayType} */ (DTYPES.get(dtype)), data),
});

/** @param {string} name @param {Tensor} tensor */
export function ownTensor(name, tensor) {
  if (tensor instanceof OwnTensor) return tensor;
  const { dtype, shape, data } = copyTensor(checkTensor(name, tensor));
  return new OwnTensor(dtype, shape, data);
}

/** Gives a copy. @param {unknown} metadata @returns {Record<string, string>} */
export function checkMetadata(metadata) {
  if (!isRecord(metadata)) throw mustBe('metadata', 'an object of strings', metadata);
  const entries = Object.entries(metadata);
  for (const [key, value] of entries) {
    if (typeof value !== 'string') throw mustBe(`metadata ${show(key)}`, 'a string', value);
  }
  return Object.fromEntries(entries);
}

// ---- A tensor's numbers, as floats

/** What the kernels read each of these types as. @type {Record<string, number | undefined>} */
const KERNEL_TYPES = { F64: Type.F32, F32: Type.F32, F16: Type.F16, BF16: Type.BF16, I8: Type.I8 };

/**
 * A float of a sign, an exponent and a mantissa, with subnormals.
 * @param {number} exponentBits
 * @param {number} mantissaBits
 * @param {number} bias
 * @param {(code: number) => number | undefined} special gives the value of a code that is NaN or infinite
 */
function minifloat(exponentBits, mantissaBits, bias, special) {
  const [signBit, steps] = [1 << (exponentBits + mantissaBits), 1 << mantissaBits];
  return () =>
    Float32Array.from({ length: 2 * signBit }, (_, code) => {
      const exponent = (code % signBit) >> mantissaBits;
      const size = (Math.min(exponent, 1) + (code % steps) / steps) * 2 ** (Math.max(exponent, 1) - bias);
      return (special(code) ?? size) * (code < signBit ? 1 : -1);
    });
}

const nanForNegativeZero = (/** @type {number} */ code) => (code === 128 ? NaN : undefined);

/** The value of every code of each narrow type. @type {Record<string, (() => Float32Array) | undefined>} */
const PALETTES = {
  F8_E4M3: minifloat(4, 3, 7, (code) => (code % 128 === 127 ? NaN : undefined)),
  F8_E5M2: minifloat(5, 2, 15, (code) => (code % 128 < 124 ? undefined : code % 4 ? NaN : Infinity)),
  F8_E4M3FNUZ: minifloat(4, 3, 8, nanForNegativeZero),
  F8_E5M2FNUZ: minifloat(5, 2, 16, nanForNegativeZero),
  F8_E8M0: () => Float32Array.from({ length: 256 }, (_, code) => (code === 255 ? NaN : 2 ** (code - 127))),
  F4: minifloat(2, 1, 1, () => undefined),
};

/**
 * As the input of the packing kernel.
 * @param {TensorData} data in the array that DTYPES gives for the dtype
 * @param {string} dtype F64, F32, F16, BF16 or I8
 */
export const tensorValues = (data, dtype) => input(Number(KERNEL_TYPES[dtype]), data, 'weights');

/** A copy of a tensor of floats. @param {string} name @param {Tensor} tensor @returns {Float32Array} */
export function widen(name, { dtype, data }) {
  const type = KERNEL_TYPES[dtype];
  if (type === Type.F32) return allocate(Float32Array, /** @type {any} */ (data));
  const codes = PALETTES[dtype]?.();
  if (!codes && type !== Type.F16 && type !== Type.BF16) {
    // No framework writes 6-bit floats yet, and safetensors does not say in which order their bits lie.
    const why = dtype.startsWith('F6') ? 'whose packing is not standardised' : 'which is no type of float';
    throw new EmbagError('EMBAG_ARGUMENT', `tensor ${show(name)} holds ${dtype}, ${why}. Read it with tensor()`);
  }
  const values = hostArray(type ?? Type.U8, data.length, data);
  const palette = codes && hostArray(Type.F32, codes.length, codes);
  const out = floatResult(undefined, dtype === 'F4' ? 2 * data.length : data.length);
  withKernels(0, (kernels) => kernels.run('widen', writeWidening, { values, palette, out }));
  return resultOf(out);
}

// ---- Graphs. Here they are only JSON to be kept; embag/ops checks and runs them

/** Each graph as JSON, by its name. @typedef {ReadonlyMap<string, string>} Graphs */

/** The name of a graph that was given none. */
export const FORWARD = 'forward';

/** @param {unknown} graph @param {string} subject */
function graphText(graph, subject) {
  if (!isRecord(graph)) throw mustBe(subject, 'an object { inputs, nodes, outputs }', graph);
  /** @param {string} key @param {unknown} value */
  function check(key, value) {
    const isLost =
      ArrayBuffer.isView(value) || typeof value === 'bigint' || (typeof value === 'number' && !Number.isFinite(value));
    if (isLost) throw mustBe(`the graph's ${key}`, "JSON, or the name of one of the model's tensors", value);
    return value;
  }
  try {
    return JSON.stringify(graph, check);
  } catch (cause) {
    if (cause instanceof EmbagError) throw cause;
    const message = 'the graph must be JSON, but it is circular or nested too deeply';
    throw new EmbagError('EMBAG_ARGUMENT', message, { cause });
  }
}

/** @param {{ graph?: unknown, graphs?: any }} given one graph, or some by name @returns {Graphs} */
export function graphTexts({ graph, graphs }) {
  if (graph === undefined) {
    const entries = graphs === undefined ? [] : entriesOf(graphs, 'graphs');
    return new Map(entries.map(([name, each]) => [name, graphText(each, `graph ${show(name)}`)]));
  }
  if (graphs !== undefined) throw new EmbagError('EMBAG_OPTION', 'give graph or graphs, not both');
  return new Map([[FORWARD, graphText(graph, 'graph')]]);
}

/** Copies, as plain data. @param {Graphs} graphs @returns {Record<string, any>} */
export const parseGraphs = (graphs) => Object.fromEntries([...graphs].map(([name, text]) => [name, JSON.parse(text)]));

/**
 * A graph that has no name of its own stands alone, where every version since 2 has it.
 * @template T
 * @param {[string, T][]} entries
 * @returns {{ graph?: T, graphs?: Record<string, T> }}
 */
export const asInManifest = (entries) =>
  entries.some(([name]) => name !== FORWARD) ? { graphs: Object.fromEntries(entries) } : { graph: entries[0]?.[1] };
