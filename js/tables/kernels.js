// The module that src/tables/embag.h specifies, and the errors that its faults become.
import { Status, Type } from '../../generated/bridge.js';
import { Layout, layout } from '../../generated/tables.js';
import { EmbagError, mustBe, show } from '../errors.js';
import { heap } from '../wasm/heap.js';
import { WasmModule } from '../wasm/module.js';
import { elementOf } from './arrays.js';

/** @import { Fault, Instance } from '../wasm/instance.js' */
/** @import { Input } from './arrays.js' */
/** @import { Bags } from './lookups.js' */

export const tablesModule = new WasmModule(layout);

/**
 * For kernels that need no table: runs `action` with an instance, and the address of `size` bytes to work in.
 * @template T
 * @param {number} size
 * @param {(kernels: Instance, work: number) => T} action
 */
export const withKernels = (size, action) =>
  heap.withBlock(size, ({ arena, address }) => action(arena.instanceOf(tablesModule), address));

// ---- Faults. Each function knows those of one kind of job

/**
 * Where the rows that fill a table come from, and how its user speaks.
 * @typedef {object} Origin
 * @property {(row: number) => number} [rowOf] the number that a row of the table has there
 * @property {(row: number, input: string | undefined) => string} [nameRow]
 * @property {(bits: number) => string} [nameBits]
 */

/** @param {Fault} fault */
const inputOf = ({ array }) => /** @type {Input} */ (array);

/**
 * Whatever is no number reaches the kernel as NaN, but a list in place of one is a mistake of shape.
 * @param {unknown} value
 */
const isList = (value) => typeof value === 'object' && value !== null;

/**
 * @param {Fault} fault
 * @param {number} rows
 * @param {number} least the least id that is allowed
 * @param {(position: number) => number} [positionOf] if the input is a part of what its name stands for
 */
export function explainId(fault, rows, least = 0, positionOf = undefined) {
  const position = positionOf?.(fault.position) ?? fault.position;
  const { name, value } = elementOf(inputOf(fault), fault.position);
  const expected = `an integer from ${least} to ${rows - 1} (the table has ${rows} rows)`;
  return mustBe(positionOf ? `${inputOf(fault).name}[${position}]` : name, expected, value, 'EMBAG_ID', { position });
}

/** For a job that reads ids, and perhaps weights or a query. @param {Fault} fault @param {number} rows */
export function explainLookup(fault, rows) {
  if (fault.status === Status.BAD_ID) return explainId(fault, rows);
  const { position } = fault;
  const { name, value } = elementOf(inputOf(fault), position);
  if (isList(value)) return mustBe(name, 'a number', value, undefined, { position });
  return mustBe(name, 'a finite float32', value, 'EMBAG_NOT_FINITE', { position });
}

/**
 * The error for a kernel's fault in some bags.
 * @param {Fault} fault
 * @param {Bags} bags
 * @param {number} rows
 */
export function explainBags(fault, { ids, layout }, rows) {
  const { status, position } = fault;
  if (status === Status.IDS_LEFT_OVER) {
    const message = `${inputOf(fault).name} must cover all ${ids.length} ids, but the bags end after ${position}`;
    return new EmbagError('EMBAG_OFFSETS', message);
  }
  if (status !== Status.BAD_BOUND) return explainLookup(fault, rows);

  const { name, value } = elementOf(inputOf(fault), position);
  let expected = '0';
  if (layout === Layout.LENGTHS) {
    expected = `an integer from 0 that keeps the sum of lengths within the ${ids.length} ids`;
  } else if (position > 0) {
    const before = elementOf(inputOf(fault), position - 1).value;
    expected = `an integer from the offset before it (${before}) to the number of ids (${ids.length})`;
  }
  return mustBe(name, expected, value, 'EMBAG_OFFSETS', { position });
}

/** @param {number} bits @param {(bits: number) => string} nameBits */
function overflowAdvice(bits, nameBits) {
  if (bits === 8) return `its range is beyond float32. Scale the weights down, or use ${nameBits(32)}`;
  const holder = bits === 16 ? 'its values' : 'its scale and bias';
  return `${holder} must fit float16 (±65504) at ${bits} bits. Scale the weights down, or use ${nameBits(8)}`;
}

/**
 * For a job that fills rows.
 * @param {Fault} fault
 * @param {{ bits: number, first?: number, columns?: number }} rows the faulty input has `columns` elements for each row
 *   from `first`, or else one
 * @param {Origin} origin
 */
export function explainRows({ status, array, position }, { bits, first = 0, columns }, origin = {}) {
  const {
    rowOf = (row) => row,
    nameRow = (row, input) => `row ${row}${input ? ` of ${input}` : ''}`,
    nameBits = (bits) => `bits: ${bits}`,
  } = origin;
  if (!array) {
    const row = rowOf(position);
    const problem =
      status === Status.ROW_OVERFLOW
        ? `overflows: ${overflowAdvice(bits, nameBits)}`
        : `has ${bits > 8 ? 'a value' : 'a scale or bias'} that is NaN, infinite or overflows. ` +
          'Check dim and bits, or repair that row and pack it again';
    return new EmbagError('EMBAG_NOT_FINITE', `${nameRow(row, undefined)} ${problem}`, { row });
  }

  const from = /** @type {Input} */ (array);
  const row = rowOf(first + Math.floor(position / (columns ?? 1)));
  const column = position % (columns ?? 1);
  const place = { row, position: row * (columns ?? 1) + column };
  const { name, value } = elementOf(from, position);
  if (status === Status.BAD_CODE) {
    return mustBe(`${name}, in row ${row},`, `at most ${2 ** bits - 1} at ${bits} bits`, value, undefined, place);
  }
  const subject = nameRow(row, from.name) + (columns ? `, column ${column},` : '');
  if (isList(value)) return mustBe(subject, 'a number', value, undefined, place);
  // Halves arrive as their bits.
  const got = from.type === Type.F32 ? show(value) : 'NaN or infinity';
  const message = `${subject} must be a finite float32, got ${got}. Replace it, with 0 for instance`;
  return new EmbagError('EMBAG_NOT_FINITE', message, place);
}
