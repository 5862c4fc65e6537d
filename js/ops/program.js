// A list of steps, made ready for the executor of src/ops/graph.h: its buffers get slots, and its jobs get addresses.
import { ArrayStruct } from '../../generated/bridge.js';
import * as abi from '../../generated/ops.js';
import { Bags, writeBags } from '../../generated/tables.js';
import { tablesEpoch } from '../tables/store.js';
import { kernelsAt } from './kernels.js';
import { addressIn, PIECE_BYTES, sum } from './workspace.js';

/** @import { Bags as BagsInput } from '../tables/lookups.js' */
/** @import { Fault, Instance, KernelArray, Writer } from '../wasm/instance.js' */
/** @import { Node } from './graph/ir.js' */
/** @import { LayerResult, Resize } from './operators.js' */
/** @import { Encoding } from './tensors.js' */
/** @import { StaticData, Workspace } from './workspace.js' */

/** The matrix kernel is at its best on a multiple of this many samples. */
const SAMPLE_GROUP = 16;
/** An operator that is called alone has at most this many steps. */
const FEW_STEPS = 5;

/** Room for a value while some steps need it. In a job it stands for its address. */
export class Buffer {
  slot = -1;
  address = 0;

  /** @param {number} bytes @param {boolean} isPerSample whether it takes that many for each sample of a piece */
  constructor(bytes, isPerSample) {
    this.bytes = bytes;
    this.isPerSample = isPerSample;
  }

  valueOf() {
    return this.address;
  }
}

/** One key of a request's bags. In a job it stands for the address of its List. */
export class List {
  address = 0;

  /**
   * Keys that come in one array have one reader.
   * @param {Buffer} reader
   * @param {number} source its number among a request's lists
   * @param {boolean} isShared
   */
  constructor(reader, source, isShared) {
    this.reader = reader;
    this.source = source;
    this.isShared = isShared;
  }

  valueOf() {
    return this.address;
  }
}

export const newReader = () => new Buffer(Bags.SIZE + abi.READER_BYTES, false);

/**
 * `uses` lists all that the job's fields point into. In a graph, `node` is the one that errors name.
 * @typedef {{ kernel: number, write: Writer<any>, job: object, uses: (Buffer | StaticData)[], list?: List,
 *   node?: Node }} Step
 */

/** @typedef {{ bags: BagsInput, key: number }} ListSource */

/**
 * A fault, with the step or the list that it came from. `first` is the piece's first sample, and `listFirst` gives
 * the position of its first value in a list. `index` counts from there.
 * @typedef {Fault & { step?: Step, list?: List, first: number, listFirst: (source: number) => number, index: number,
 *   value: bigint }} Failure
 */

/**
 * Plans the memory: each buffer gets the slot nearest in size of those that are free from its first step to its last.
 * @param {Step[]} steps
 * @param {number} sharedCount that many come first, and what they leave for the others must last through every piece
 * @param {Buffer[]} lasting
 */
function assignSlots(steps, sharedCount, lasting) {
  /** In the order of their first steps. @type {Map<Buffer, { from: number, to: number }>} */
  const lives = new Map(lasting.map((buffer) => [buffer, { from: -1, to: Infinity }]));
  for (const [time, { uses }] of steps.entries()) {
    for (const buffer of uses) {
      if (!(buffer instanceof Buffer)) continue;
      const from = lives.get(buffer)?.from ?? time;
      lives.set(buffer, { from, to: from < sharedCount && time >= sharedCount ? Infinity : time });
    }
  }

  /** @type {{ bytes: number, isPerSample: boolean, busyUntil: number }[]} */
  const slots = [];
  for (const [buffer, { from, to }] of lives) {
    const { bytes, isPerSample } = buffer;
    let misfit = Infinity;
    buffer.slot = slots.length;
    for (let i = 0; i < slots.length; i++) {
      const isFree = slots[i].busyUntil < from && slots[i].isPerSample === isPerSample;
      const difference = Math.abs(slots[i].bytes - bytes);
      if (isFree && difference < misfit) [buffer.slot, misfit] = [i, difference];
    }
    slots[buffer.slot] = { bytes: Math.max(slots[buffer.slot]?.bytes ?? 0, bytes), isPerSample, busyUntil: to };
  }
  return { slots, buffers: [...lives.keys()] };
}

/** The median, over steps, of a sample's bytes in the smallest buffer that each uses. @param {Step[]} steps */
function usualBytes(steps) {
  const bytesOf = (/** @type {Buffer | StaticData} */ used) =>
    used instanceof Buffer && used.isPerSample ? used.bytes : Infinity;
  const least = steps.map(({ uses }) => Math.min(...uses.map(bytesOf)));
  return least.sort((a, b) => a - b)[steps.length >> 1];
}

/**
 * How many samples go through the steps together, if each takes this many bytes in all.
 * @param {Step[]} steps
 * @param {number} bytes
 */
function pieceOf(steps, bytes) {
  // A longer program has buffers that wait for many steps, and need not stay in the cache meanwhile.
  const room = steps.length > FEW_STEPS ? 2 * PIECE_BYTES : PIECE_BYTES;
  const groups = Math.round(room / SAMPLE_GROUP / bytes);
  if (groups > 0) return groups * SAMPLE_GROUP;
  // A group of samples does not fit the cache. A few still go together, so that they share each pass over the weights.
  // Many more do if most steps touch little of each sample, as those of a recurrent layer do.
  const touchesLittle = usualBytes(steps) * SAMPLE_GROUP <= PIECE_BYTES / 4;
  const largerRoom = (touchesLittle ? 32 : 2) * PIECE_BYTES;
  return Math.min(SAMPLE_GROUP, Math.ceil(largerRoom / bytes));
}

/** @type {Writer<{ program: Program, job: abi.ExecutionFields, arrays: KernelArray[], sources: ListSource[] }>} */
function writeRun(to, at, { program, job, arrays, sources }) {
  abi.writeExecution(to, at, job);
  for (let i = 0; i < arrays.length; i++) to.bind(at + abi.Execution.arrays + i * ArrayStruct.SIZE, arrays[i]);
  let written;
  for (const { address, reader, source } of program.lists) {
    to.words[(address + abi.List.key) >>> 2] = sources[source].key;
    if (reader !== written) writeBags(to, reader.address, sources[source].bags);
    written = reader;
  }
}

const NO_FAILURE = { culprit: 0, sample: 0, index: 0, low: 0, high: 0 };

export class Program {
  #sharedCount;
  #slots;
  #buffers;
  /** @type {{ epoch: number, kernels: Instance, start: number, job: abi.ExecutionFields } | undefined} */
  #link;

  /**
   * @param {Step[]} shared they run once, on one sample
   * @param {Step[]} each they run on each piece of the batch
   * @param {List[]} lists those of one reader are neighbours
   */
  constructor(shared, each, lists = []) {
    this.steps = [...shared, ...each];
    this.#sharedCount = shared.length;
    this.lists = [...lists.filter(({ isShared }) => isShared), ...lists.filter(({ isShared }) => !isShared)];
    const readers = lists.map(({ reader }) => reader);
    const { slots, buffers } = assignSlots(this.steps, shared.length, readers);
    this.#slots = slots;
    this.#buffers = buffers;
    this.statics = this.steps.flatMap(({ uses }) => uses.filter((used) => 'blocks' in used));

    const bytes = sum(slots.map((slot) => (slot.isPerSample ? slot.bytes : 0))) || 1;
    const piece = pieceOf(each, bytes);
    /** The most samples that go through the steps together. */
    this.piece = lists.length > 0 ? Math.min(piece, abi.MAX_LIST_SAMPLES) : piece;
  }

  /**
   * Makes room for runs of this many samples, and writes the steps, unless all is as it was the last time.
   * @param {Workspace} workspace
   * @param {number} samples
   * @param {string} owner
   */
  link(workspace, samples, owner) {
    const piece = Math.max(Math.min(samples, this.piece), 1);
    const last = this.#link;
    if (last && this.#isLinked(workspace) && Number(last.job.piece) >= piece) return last;

    const stepBytes = this.steps.length * abi.Step.SIZE;
    const sizes = [stepBytes + this.lists.length * abi.List.SIZE];
    for (const { bytes, isPerSample } of this.#slots) sizes.push(bytes * (isPerSample ? piece : 1) + abi.GRAPH_SLACK);
    const blocks = workspace.reserve(sizes, this.statics, owner);
    const kernels = kernelsAt(blocks[0]);
    const start = blocks[0].address;
    for (const buffer of this.#buffers) buffer.address = blocks[buffer.slot + 1].address;
    for (const [i, list] of this.lists.entries()) {
      list.address = start + stepBytes + i * abi.List.SIZE;
      abi.writeList(kernels, list.address, { reader: list.reader, key: 0, first: 0, count: 0 });
    }
    for (let i = 0; i < this.steps.length; i++) this.#write({ kernels, start }, i);

    const stepCount = this.#sharedCount;
    const listCount = this.lists.filter(({ isShared }) => isShared).length;
    const shared = { steps: start, stepCount, lists: start + stepBytes, listCount };
    const each = {
      steps: start + stepCount * abi.Step.SIZE,
      stepCount: this.steps.length - stepCount,
      lists: shared.lists + listCount * abi.List.SIZE,
      listCount: this.lists.length - listCount,
    };
    workspace.linked = this;
    this.#link = { epoch: tablesEpoch(), kernels, start, job: { shared, each, samples, piece, failure: NO_FAILURE } };
    return this.#link;
  }

  /**
   * Changes one step for another on the same buffers, which is quicker than a new program.
   * @param {Workspace} workspace
   * @param {number} index
   * @param {Step} step
   */
  replace(workspace, index, step) {
    this.steps[index] = step;
    if (this.#link && this.#isLinked(workspace)) this.#write(this.#link, index);
  }

  /** @param {Workspace} workspace */
  #isLinked(workspace) {
    return workspace.linked === this && this.#link?.epoch === tablesEpoch();
  }

  /** @param {{ kernels: Instance, start: number }} link @param {number} index */
  #write({ kernels, start }, index) {
    const { kernel, list = 0, write, job } = this.steps[index];
    abi.writeStep(kernels, start + index * abi.Step.SIZE, { kernel, list });
    write(kernels, start + index * abi.Step.SIZE + abi.Step.job, job);
  }

  /**
   * @param {Workspace} workspace
   * @param {{ samples: number, arrays: KernelArray[], sources?: ListSource[] }} request
   * @param {string} owner
   * @param {Instance['serve']} [serve]
   * @returns {Failure | undefined}
   */
  run(workspace, { samples, arrays, sources = [] }, owner, serve) {
    const { kernels, job, start } = this.link(workspace, samples, owner);
    job.samples = samples;
    kernels.serve = serve;
    const fault = kernels.run('execute', writeRun, { program: this, job, arrays, sources });
    kernels.serve = undefined;
    if (!fault) return undefined;

    const field = (/** @type {keyof typeof abi.Failure} */ name) =>
      kernels.field(abi.Execution.failure + abi.Failure[name]);
    const culprit = field('culprit');
    const step = this.steps[(culprit - start) / abi.Step.SIZE];
    const list = this.lists.find(({ address, reader }) => culprit === address || culprit === reader.address);
    /** @param {number} source */
    const listFirst = (source) =>
      kernels.words[(Number(this.lists.find((each) => each.source === source)) + abi.List.first) >>> 2];
    const value = BigInt.asIntN(64, (BigInt(field('high')) << 32n) | BigInt(field('low')));
    return { ...fault, step, list, first: field('sample'), listFirst, index: field('index'), value };
  }
}

// ---- The steps that move arrays in and out, and those of the int8 kernels in src/ops/ops.h

/** @typedef {'quantize' | 'dequantize' | 'rearrange'} Conversion */

const CONVERSIONS = {
  quantize: abi.Kernel.QUANTIZE_CODES,
  dequantize: abi.Kernel.DEQUANTIZE_CODES,
  rearrange: abi.Kernel.REARRANGE_CODES,
};

/**
 * @template {object} Job
 * @param {number} kernel
 * @param {Writer<Job>} write
 * @param {Job} job
 * @param {(Buffer | StaticData)[]} uses
 * @returns {Step}
 */
export const step = (kernel, write, job, uses) => ({ kernel, write, job, uses });

/**
 * Copies in one of a run's arrays.
 * @param {number} array
 * @param {Buffer} data
 * @param {number} count
 */
export const reading = (array, data, count, refusesNan = false) =>
  step(abi.Kernel.READ, abi.writeTransfer, { array, data, count, refusesNan }, [data]);

/**
 * Copies out to one of a run's arrays.
 * @param {number} array
 * @param {Buffer} data
 * @param {number} count
 */
export const writing = (array, data, count) =>
  step(abi.Kernel.WRITE, abi.writeTransfer, { array, data, count, refusesNan: false }, [data]);

/** @param {Encoding} encoding */
const structOf = ({ scale, zeroPoint, dtype, relu }) => ({ scale, zeroPoint, isSigned: dtype === 'qint8', relu });

/**
 * @param {Conversion} kind
 * @param {Buffer[]} buffers
 * @param {number} rows
 * @param {number} columns
 * @param {Encoding} encoding
 */
export function conversion(kind, [source, target], rows, columns, encoding) {
  const job = { source, target, rows, columns, encoding: structOf(encoding) };
  return step(CONVERSIONS[kind], abi.writeConversion, job, [source, target]);
}

/**
 * The sum of two tensors of codes.
 * @param {Buffer[]} buffers
 * @param {number} count
 * @param {Encoding[]} encodings
 */
export function addition([a, b, target], count, encodings) {
  const [aEncoding, bEncoding, output] = encodings.map(structOf);
  const job = { a, b, target, count, aEncoding, bEncoding, output };
  return step(abi.Kernel.ADD_CODES, abi.writeAddition, job, [a, b, target]);
}

/**
 * Upsampling, in either layout.
 * @param {Buffer[]} buffers
 * @param {number} planes
 * @param {number} channels
 * @param {Resize[]} resizes
 */
export function upsampling([source, target], planes, channels, [y, x]) {
  const scratch = new Buffer(5 * x.to, false);
  const job = { source, target, scratch, planes, channels, y, x };
  return step(abi.Kernel.UPSAMPLE_CODES, abi.writeUpsampling, job, [source, target, scratch]);
}

/**
 * A convolution or a linear layer on codes.
 * @param {Buffer[]} buffers
 * @param {Encoding} input
 * @param {LayerResult} result
 */
export function convolution([source, target], input, { weights, convAxes: [y, x], encoding }) {
  const scratch = new Buffer(weights.scratchBytes, false);
  const [packed, scales, biases] = weights.sizes.map((_, part) => addressIn(weights, part));
  const form = { filter: weights.filter, y, x, input: structOf(input), output: structOf(encoding) };
  const job = { source, target, scratch, packed, scales, biases, ...form };
  return step(abi.Kernel.CONVOLVE_CODES, abi.writeConvolution, job, [source, target, scratch, weights]);
}
