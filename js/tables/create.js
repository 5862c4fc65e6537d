// The ways to make a table from data in hand.

import { Type } from '../../generated/bridge.js';
import { writeCodePacking, writeTorchrecPacking } from '../../generated/tables.js';
import { asBytes, checkChoice, checkInteger, checkOptions, typedArrayName } from '../arguments.js';
import { EmbagError, mustBe } from '../errors.js';
import { roundUp } from '../wasm/module.js';
import { checkWhole, countRows, floats, input, integers, MAX_IDS, openWeights, packWeights } from './arrays.js';
import { checkColumns, newFields, readColumns } from './fields.js';
import { checkBits, checkDim, checkSettings, codeBytes, rowBytes, SETTING_NAMES, wantsLeastError } from './formats.js';
import { explainRows } from './kernels.js';
import { Labels, labelsForRows } from './labels.js';
import { withNewStore } from './store.js';
import { Table } from './table.js';

/** @import * as Public from '../types/index.js' */
/** @import { Input } from './arrays.js' */
/** @import { Store, StoreShape } from './store.js' */

const QUANTIZE_OPTIONS = ['dim', 'bits', 'range', ...SETTING_NAMES];
const PACKED_OPTIONS = ['dim', 'bits', 'mapping', ...SETTING_NAMES];
const TORCHREC_OPTIONS = ['rows', 'dim', 'bits', ...SETTING_NAMES];
const CODES_OPTIONS = ['dim', 'bits', 'scales', 'biases', 'zeroPoints', ...SETTING_NAMES];
/** TorchRec pads rows to 16 bytes unless it is told otherwise. */
const TORCHREC_ALIGNMENTS = [1, 2, 4, 8, 16, 32, 64, 128];

/**
 * @param {StoreShape} shape
 * @param {Public.TableOptions} options
 * @param {(store: Store) => void} fill
 * @param {Input} [mapping]
 */
function build(shape, options, fill, mapping) {
  return withNewStore({ ...shape, mappedIds: mapping?.length }, (store) => {
    if (mapping) store.setMapping(mapping);
    const settings = checkSettings(options, store.rows);
    const { labels } = options;
    if (labels !== undefined) store.labels = Labels.from(labelsForRows(labels, store.rows));
    store.fields = newFields(checkColumns(readColumns(options.fields), store.rows));
    fill(store);
    return new Table(store, settings);
  });
}

/** @param {unknown} value @param {string} name */
function checkBytes(value, name) {
  const bytes = asBytes(value);
  if (!bytes) throw mustBe(name, 'a Uint8Array or an ArrayBuffer', value);
  return bytes;
}

/** @type {typeof Public.quantize} */
export function quantize(weights, given) {
  const options = checkOptions(given, QUANTIZE_OPTIONS, 'quantize');
  const { bits = 8, range } = options;
  const leastError = wantsLeastError(range);
  const opened = openWeights(weights, options.dim, 'weights');
  const { dim, storedRows } = opened;
  return build({ bits: checkBits(bits), dim, storedRows }, options, (store) => packWeights(opened, store, leastError));
}

/** @type {typeof Public.fromPacked} */
export function fromPacked(data, given) {
  const options = checkOptions(given, PACKED_OPTIONS, 'fromPacked');
  const bytes = checkBytes(data, 'bytes');
  const bits = checkBits(options.bits);
  const dim = checkDim(options.dim);
  const storedRows = countRows('bytes', bytes.length, rowBytes(bits, dim), `a row of dim ${dim} at ${bits} bits`);
  const mapping = options.mapping === undefined ? undefined : integers(options.mapping, 'mapping');
  const fill = (/** @type {Store} */ store) => {
    checkWhole(input(Type.U8, bytes, 'bytes'), store.byteLength);
    if (storedRows > 0) store.space().set(bytes);
    store.admit();
  };
  return build({ bits, dim, storedRows }, options, fill, mapping);
}

/** @type {typeof Public.fromTorchRec} */
export function fromTorchRec(data, given) {
  const options = checkOptions(given, TORCHREC_OPTIONS, 'fromTorchRec');
  const bytes = checkBytes(data, 'bytes');
  const bits = checkBits(options.bits);
  const dim = checkDim(options.dim);
  const rows = checkInteger(options.rows, 0, MAX_IDS, 'rows');
  const unpadded = codeBytes(bits, dim) + (bits <= 8 ? 4 : 0);
  const strides = TORCHREC_ALIGNMENTS.map((step) => roundUp(unpadded, step));
  const stride = strides.find((candidate) => candidate * rows === bytes.length);
  if (stride === undefined) {
    const hint =
      bytes.length === rows * codeBytes(bits, dim) ? '. For codes with their scales apart, use fromCodes' : '';
    const expected = `${rows} rows of ${unpadded} bytes (dim ${dim} at ${bits} bits), padded or not`;
    throw new EmbagError('EMBAG_ARGUMENT', `bytes must be ${expected}, got ${bytes.length} bytes${hint}`);
  }
  const fused = input(Type.U8, bytes, 'bytes');
  return build({ bits, dim, storedRows: rows }, options, (store) => {
    const job = { table: store.address, bytes: fused, stride };
    const fault = store.kernels.run('packTorchRec', writeTorchrecPacking, job);
    if (fault) throw explainRows(fault, store);
  });
}

/** Unlike other floats, these may come in an array of integers. @param {any} points */
function zeroPointsInput(points) {
  const kind = typedArrayName(points);
  if (!kind) return floats(points, 'zeroPoints');
  const numbers = kind.startsWith('Big')
    ? Float32Array.from({ length: points.length }, (_, i) => Number(points[i]))
    : points;
  return input(Type.F32, numbers, 'zeroPoints');
}

/** @type {typeof Public.fromCodes} */
export function fromCodes(data, given) {
  const options = checkOptions(given, CODES_OPTIONS, 'fromCodes');
  const { biases, zeroPoints } = options;
  const codes = input(Type.U8, checkBytes(data, 'codes'), 'codes');
  const bits = checkChoice(options.bits, /** @type {const} */ ([8, 4, 2]), 'bits');
  const dim = checkDim(options.dim);
  const storedRows = countRows('codes', codes.length, dim, 'dim');
  if ((biases === undefined) === (zeroPoints === undefined)) {
    throw new EmbagError('EMBAG_OPTION', 'fromCodes needs either biases or zeroPoints');
  }
  const scales = floats(options.scales, 'scales');
  const offsets = biases === undefined ? zeroPointsInput(zeroPoints) : floats(biases, 'biases');
  for (const { name, length } of [scales, offsets]) {
    if (length !== storedRows) throw mustBe(`the length of ${name}`, `${storedRows}, one for each row`, length);
  }
  return build({ bits, dim, storedRows }, options, (store) => {
    const job = { table: store.address, codes, scales, biases: offsets, zeroPoints: biases === undefined };
    const fault = store.kernels.run('packCodes', writeCodePacking, job);
    if (fault) throw explainRows(fault, { bits, columns: fault.array === codes ? dim : undefined });
  });
}
