// Streams a file into a model. Rows go straight to their place in wasm memory.
import { allocate, checkCallback, checkFlag, checkLimit, checkOptions, checkSignal } from '../arguments.js';
import { show, within } from '../errors.js';
import { measureTensor, OwnTensor, tensorValues } from '../models/contents.js';
import { Model } from '../models/model.js';
import { integers } from '../tables/arrays.js';
import { layOutField } from '../tables/fields.js';
import { checkBits, checkPadding, wantsLeastError } from '../tables/formats.js';
import { Labels, labelsSize } from '../tables/labels.js';
import { Store } from '../tables/store.js';
import { Table } from '../tables/table.js';
import { whilePinned } from '../wasm/heap.js';
import { CACHE_LINE, roundUp } from '../wasm/module.js';
import { checkCounts, planTables, readField, userMetadata, vectorsOf } from './manifest.js';
import { checkSize, MAX_TENSOR_BYTES, readHeader } from './safetensors.js';
import { openSource, PIECE_BYTES, Reader } from './sources.js';

/** @import { Form } from '../tables/labels.js' */
/** @import { LoadOptions, Source, Tensor } from '../types/index.js' */
/** @import { TablePlan } from './manifest.js' */
/** @import { Header, TensorInfo } from './safetensors.js' */
/** @import { ByteSource, FileOpener } from './sources.js' */

/** The bytes that an index needs in the memory of its tables. @typedef {(plans: TablePlan[]) => number} RoomForIndex */

const OPTIONS = ['signal', 'onProgress', 'bits', 'range', 'tables', 'shared'];
/** Memory is set aside on the header's word, before a stream has shown that it is that long. */
const MAX_FILE_BYTES = 2 ** 38;
/** Tables may name the same mapping or labels, but each takes a copy: together, up to this many times the file. */
const MAX_COPIES = 16;
const GRAPH_BYTES = 8 << 20;
const GRAPH_BYTES_PER_TABLE = 1 << 19;
const MAX_GRAPH_BYTES = 256 << 20;

/**
 * @param {Reader} reader
 * @param {TablePlan} plan
 * @param {Store} store
 * @param {boolean} leastError
 */
async function readRows(reader, { name, tensor, isPacked, storedRows, dim }, store, leastError) {
  // The search for a range is slow, and other work runs only between pieces.
  const pieceBytes = leastError ? PIECE_BYTES / 16 : PIECE_BYTES;
  const step = Math.min(Math.ceil((pieceBytes * storedRows) / tensor.byteLength), storedRows);
  const floats = isPacked || storedRows === 0 ? undefined : allocate(measureTensor(name, tensor).type, step * dim);
  for (let first = 0; first < storedRows; first += step) {
    const count = Math.min(step, storedRows - first);
    const piece = floats?.subarray(0, count * dim);
    await reader.read(piece ?? store.space(first, count));
    within(`table ${show(name)}`, () =>
      piece ? store.pack(tensorValues(piece, tensor.dtype), first, leastError) : store.admit(first, count),
    );
  }
}

/**
 * Reads every tensor, and returns those that are not rows of a table.
 * @param {Reader} reader
 * @param {Header} header
 * @param {TablePlan[]} plans
 * @param {Store[]} stores
 * @param {boolean} leastError
 */
async function readTensors(reader, header, plans, stores, leastError) {
  const tableNumbers = new Map(plans.map(({ name }, number) => [name, number]));
  /** @type {Map<string, Tensor>} */
  const others = new Map();
  for (const tensor of header.tensors.values()) {
    const { name, dtype, shape, byteLength } = tensor;
    const number = tableNumbers.get(name);
    if (number !== undefined) {
      await readRows(reader, plans[number], stores[number], leastError);
    } else {
      const { type } = measureTensor(name, tensor);
      const data = allocate(type, byteLength / type.BYTES_PER_ELEMENT);
      await reader.read(data);
      others.set(name, new OwnTensor(dtype, shape, data));
    }
  }
  await reader.readSome(new Uint8Array(1));
  checkSize(reader.loaded, header.total);
  return others;
}

/**
 * @param {TablePlan} plan
 * @param {Store} store
 * @param {Map<string, Tensor>} others
 */
function finishTable(plan, store, others) {
  const { mapping, labels, forgotten, index, settings } = plan;
  const dataOf = (/** @type {TensorInfo} */ { name }) => /** @type {Tensor} */ (others.get(name)).data;
  const bytesOf = (/** @type {TensorInfo} */ tensor) => new Uint8Array(dataOf(tensor).buffer);
  if (mapping) store.setMapping(integers(dataOf(mapping), 'mapping'));
  const { rows: count, block } = store;
  checkPadding(settings.paddingIndex, count);
  checkCounts(plan, count);
  const memoryOptions = block.arena.isShared ? { shared: true, near: block.arena } : undefined;
  if (labels) {
    const form = /** @type {Form} */ (labels.dtype);
    const optional = { forgotten: forgotten && bytesOf(forgotten), index: index && bytesOf(index) };
    store.labels = Labels.from({ form, count, labels: bytesOf(labels), ...optional }, memoryOptions);
  }
  for (const [name, field] of plan.fields) {
    store.fields.set(name, readField(field, field.tensors.map(bytesOf), memoryOptions));
  }
  return new Table(store, settings);
}

/** Refuses a file by its header, before any memory is set aside. @param {Header} header @param {TablePlan[]} plans */
function checkLimits({ tensors, total }, plans) {
  checkLimit(total, MAX_FILE_BYTES, 'the file', 'bytes');
  const copied = plans.flatMap(vectorsOf).reduce((sum, { byteLength }) => sum + byteLength, 0);
  checkLimit(copied, MAX_COPIES * total, 'the file', 'bytes of mappings, labels and fields, counting each use');
  const rows = new Set(plans.map(({ tensor }) => tensor));
  const tooLarge = [...tensors.values()].find((tensor) => tensor.byteLength > MAX_TENSOR_BYTES && !rows.has(tensor));
  if (tooLarge) checkLimit(tooLarge.byteLength, MAX_TENSOR_BYTES, 'the file', `bytes in tensor ${show(tooLarge.name)}`);
}

/**
 * Room for compiled graphs in their tables' memory, which takes none that is real until it is used. A graph that needs
 * more goes to another memory, and costs a copy of each pooled row.
 * @param {Header} header
 * @param {TablePlan[]} plans
 * @param {number} count
 */
function roomForGraphs({ total }, plans, count) {
  const others = plans.reduce((rest, { tensor }) => rest - tensor.byteLength, total);
  return Math.min(count * (GRAPH_BYTES + plans.length * GRAPH_BYTES_PER_TABLE + 4 * others), MAX_GRAPH_BYTES);
}

/** Memories are few, so shared labels and fields go beside their tables. @param {TablePlan[]} plans */
function roomForCatalogues(plans) {
  const sizes = plans.flatMap(({ labels, fields, mapping, storedRows }) => [
    labels ? labelsSize(mapping?.shape[0] ?? storedRows, labels.byteLength) : 0,
    ...[...fields.values()].flatMap(({ kind, tensors: [values, strings, items], stringCount }) => [
      layOutField(kind, values.shape[0], items?.shape[0] ?? 0).size,
      strings ? labelsSize(stringCount, strings.byteLength) : 0,
    ]),
  ]);
  return sizes.reduce((sum, size) => sum + roundUp(size, CACHE_LINE), 0);
}

/**
 * @param {ByteSource} source
 * @param {LoadOptions} options
 * @param {RoomForIndex} [roomForIndex]
 */
async function readModel(source, options, roomForIndex) {
  const reader = new Reader(source, options);
  const header = await readHeader((length) =>
    reader.readSome(allocate(Uint8Array, Math.min(length, source.size ?? length))),
  );
  const { plans, graphs } = planTables(header, { ...options, isIndex: !!roomForIndex });
  if (source.size !== undefined) checkSize(source.size, header.total);
  checkLimits(header, plans);

  const shapes = plans.map((plan) => ({ ...plan, mappedIds: plan.mapping?.shape[0] }));
  const { shared } = options;
  const spare =
    (shared ? roomForCatalogues(plans) : roomForGraphs(header, plans, Object.keys(graphs).length)) +
    (roomForIndex?.(plans) ?? 0);
  const stores = Store.create(shapes, { spare, shared });
  try {
    reader.total = header.total;
    reader.report();
    // The source writes into their memory while other work runs.
    const blocks = stores.map(({ block }) => block);
    const leastError = wantsLeastError(options.range);
    const tensors = await whilePinned(blocks, () => readTensors(reader, header, plans, stores, leastError));
    const tables = new Map();
    for (const [i, plan] of plans.entries()) {
      const table = within(`table ${show(plan.name)}`, () => finishTable(plan, stores[i], tensors));
      tables.set(plan.name, table);
    }
    for (const { name } of plans.flatMap(vectorsOf)) tensors.delete(name);
    const metadata = userMetadata(header);
    return within('the file', () => new Model(tables, { tensors, metadata, graphs }), 'EMBAG_FORMAT');
  } catch (error) {
    for (const store of stores) store.release();
    throw error;
  }
}

/**
 * @param {Source} source
 * @param {LoadOptions | undefined} given
 * @param {FileOpener} [openFile]
 * @param {RoomForIndex} [roomForIndex] if the file must be an index. Otherwise it must not be one
 */
export async function loadFrom(source, given, openFile, roomForIndex) {
  const options = { ...checkOptions(given, OPTIONS, 'load') };
  const { signal, onProgress, bits, range } = options;
  checkSignal(signal);
  checkCallback(onProgress, 'onProgress');
  if (bits !== undefined) checkBits(bits);
  wantsLeastError(range);
  checkFlag(options.shared, 'shared');

  const opened = await openSource(source, signal, openFile);
  try {
    return await readModel(opened, options, roomForIndex);
  } finally {
    await opened.close();
  }
}
