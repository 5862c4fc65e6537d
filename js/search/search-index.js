// The Index that users hold, and the three ways to one: buildIndex, loadIndex and attach.
import { writeIndexScoring } from '../../generated/search.js';
import { checkCallback, checkFlag, checkOptions, checkSignal, DISPOSE } from '../arguments.js';
import { EmbagError, mustBe, throwIfAborted } from '../errors.js';
import { loadFrom } from '../files/load.js';
import { streamFile, writeFile } from '../files/save.js';
import { Turn } from '../files/sources.js';
import { attach as attachModel, Model } from '../models/model.js';
import { checkApart, checkOut, checkWhole, floatResult, floats, OUT_OPTION, openWeights } from '../tables/arrays.js';
import { Catalogue, freezeWithGetters } from '../tables/catalogue.js';
import { checkColumns, copyFields, newFields, readColumns } from '../tables/fields.js';
import { copyIds, countUp, idsIn, PRUNED, readIds, renumber } from '../tables/ids.js';
import { explainLookup } from '../tables/kernels.js';
import { labelsForRows } from '../tables/labels.js';
import { checkApartFromBags, checkBagCall, findBagIds, poolExcerpt, readBagCall } from '../tables/lookups.js';
import { checkOneEach, findScored, isCosine, readScoresCall, searchCatalogue } from '../tables/search.js';
import { withTemporaryStores } from '../tables/store.js';
import { readBias, storeOf, Table } from '../tables/table.js';
import { Block } from '../wasm/heap.js';
import { own, resultOf } from '../wasm/instance.js';
import { build, MAX_TRIALS, TASKS } from './build.js';
import { change } from './changes.js';
import { spread } from './clustering.js';
import { metricOf, newSpace, pointsOf } from './codes.js';
import { checkIndexBits, indexOf, planIndexFile, roomForIndex, TABLE_NAMES } from './file.js';
import { InvertedFile } from './inverted-file.js';
import { checkMetric, readSearchCall, rerank, searchLoaded, withoutLowScores } from './search.js';

/** @import { FileOpener } from '../files/sources.js' */
/** @import { Input } from '../tables/arrays.js' */
/** @import { Source, Table as PublicTable } from '../types/index.js' */
/** @import * as Public from '../types/search.js' */
/** @import { Runner, Vectors } from './build.js' */

const BUILD_OPTIONS = [
  'dim',
  'bits',
  'metric',
  'labels',
  'fields',
  'lists',
  'queries',
  'remote',
  'onProgress',
  'signal',
];
const LOAD_OPTIONS = ['signal', 'onProgress', 'shared'];

/**
 * The InvertedFile of an Index, or undefined for anything else.
 * @type {(value: unknown) => InvertedFile | undefined}
 */
let invertedFileOf;

/** js/types/search.d.ts documents the methods. @implements {Public.Index} */
export class Index extends Catalogue {
  #index;

  static {
    invertedFileOf = (value) => (value instanceof Index ? value.#index : undefined);
  }

  /** @param {InvertedFile} index */
  constructor(index) {
    if (!(index instanceof InvertedFile)) {
      throw new EmbagError('EMBAG_ARGUMENT', 'an Index is made by buildIndex or loadIndex');
    }
    super({
      store: () => index.store,
      change: (call, rows) => change(index, call, openVectors(rows, this.dim, 'rows')),
      beforeRemoving: (ids) => index.unlink(ids),
    });
    const { space, bits, probes, recall } = index.info;
    this.#index = index;
    this.dim = space.dim;
    this.bits = bits;
    this.metric = metricOf(space);
    this.probes = probes;
    this.recall = recall;
    freezeWithGetters(this, Index.prototype, ['rows', 'lists', 'byteLength']);
  }

  get rows() {
    return this.#index.table.rows;
  }

  get lists() {
    return this.#index.count;
  }

  get byteLength() {
    return this.#index.byteLength;
  }

  /** @type {Public.Index['topK']} */
  topK(query, k, options) {
    const index = this.#index;
    return searchCatalogue(readSearchCall(query, k, options, this.dim), index.store, (call) => {
      const { best } = searchLoaded(call, index);
      return call.rerank === undefined ? withoutLowScores(best, call.minScore) : rerank(call, index, best.ids);
    });
  }

  /** @type {Public.Index['scores']} */
  scores(query, options) {
    const call = findScored(readScoresCall(query, options, this.dim, readBias), this.#index.store);
    const { rows } = this.#index.store;
    checkMetric(options?.metric, this.#index);
    checkOneEach(call.bias, rows);
    const ids = call.ids ? copyIds(call.ids, rows) : countUp(rows);
    checkOut(call.out, ids.length);
    for (const array of [call.ids, call.query, call.bias]) checkApart(call.out, array);
    // A bad bias must leave the caller's array as it was.
    const out = floatResult(undefined, ids.length);
    const { kernels, index } = this.#index.bind();
    const job = { index, query: call.query, ids: own(ids), bias: call.bias, out };
    const fault = kernels.run('scoreIds', writeIndexScoring, job);
    if (fault) throw explainLookup(fault, rows);
    call.out?.set(resultOf(out));
    return call.out ?? resultOf(out);
  }

  /** @type {Public.Index['gather']} */
  gather(ids, options) {
    const { out } = checkOptions(options, OUT_OPTION, 'gather');
    const given = idsIn(readIds(ids, 'ids', 'the rows'), this.#index.store);
    checkApart(out, given);
    return this.#index.decode(copyIds(given, this.rows), { out });
  }

  /** @type {Public.Index['unpack']} */
  unpack(options) {
    const { out } = checkOptions(options, OUT_OPTION, 'unpack');
    return this.#index.decode(countUp(this.rows), { out });
  }

  /** It pools a small table of the rows that the ids name. @type {Public.Index['bag']} */
  bag(ids, options) {
    const call = findBagIds(readBagCall(ids, options), this.#index.store);
    checkApartFromBags(call.out, call.bags);
    checkBagCall(call, this);
    const renumbered = renumber(call.bags.ids, this.rows);
    const values = floats(this.#index.decode(renumbered.wanted), 'rows');
    return withTemporaryStores([{ bits: 32, dim: this.dim, storedRows: renumbered.wanted.length }], ([excerpt]) => {
      excerpt.pack(values, 0, false);
      return poolExcerpt(call, excerpt, renumbered);
    });
  }

  save() {
    return writeFile(planIndexFile(this.#index, 'save'));
  }

  saveStream() {
    return streamFile(planIndexFile(this.#index, 'saveStream'));
  }

  share() {
    const { table, centroidTable, info, entries, meanSize, lists } = this.#index;
    const model = new Model({ rows: table, centres: centroidTable }).share();
    const { block, layout } = /** @type {NonNullable<typeof lists>} */ (lists);
    return { sharedIndex: { info, entries, meanSize, layout, address: block.address, model } };
  }

  dispose() {
    this.#index.dispose();
  }

  [DISPOSE]() {
    this.dispose();
  }
}

/**
 * Copies of some of the caller's queries, checked.
 * @param {unknown} given
 * @param {number} dim
 */
function readQueries(given, dim) {
  const { ids, read } = openVectors(given, dim, 'queries');
  const queries = Array.from(spread(Math.min(ids.length, MAX_TRIALS), ids.length), (firstRow) => {
    const [values, origin] = read({ firstRow, rows: 1 });
    pointsOf(newSpace(dim, false), values, origin);
    return Float32Array.from(/** @type {Float32Array} */ (values.data));
  });
  if (!queries.some((query) => query.some(Boolean))) throw mustBe('queries', 'some rows that are not zeros', given);
  return queries;
}

/**
 * Runs a build's tasks on this thread, and lets other work run now and then.
 * @param {Vectors} vectors
 * @param {Pick<Public.BuildOptions, 'onProgress' | 'signal'>} options
 * @returns {Runner}
 */
function runnerHere(vectors, { onProgress, signal }) {
  const turn = new Turn();
  return {
    vectors,
    async *map(name, inputs) {
      const task = /** @type {(...given: any[]) => any} */ (TASKS[name]);
      for (const input of inputs) yield task(input, ...(input.piece ? vectors.read(input.piece) : []));
    },
    async report(loaded, total) {
      onProgress?.({ loaded, total });
      if (turn.isOver) await turn.next();
      throwIfAborted(signal);
    },
  };
}

/** @type {typeof Public.buildIndex} */
export async function buildIndex(given, options) {
  const earlier = invertedFileOf(given);
  const {
    dim,
    bits = earlier?.info.bits ?? 4,
    metric = earlier && metricOf(earlier.info.space),
    remote = earlier?.info.isRemote,
    labels,
    fields,
    lists,
    queries,
    onProgress,
    signal,
  } = checkOptions(options, BUILD_OPTIONS, 'buildIndex');
  checkSignal(signal);
  checkCallback(onProgress, 'onProgress');
  const settings = { bits: checkIndexBits(bits), cosine: isCosine(metric), isRemote: checkFlag(remote, 'remote') };
  const vectors = openVectors(given, dim, 'vectors', earlier?.table);
  if (labels !== undefined) {
    const parts = labelsForRows(labels, vectors.idCount);
    vectors.labels = () => parts;
  }
  const columns = checkColumns(readColumns(fields), vectors.idCount);
  if (fields !== undefined) vectors.fields = () => newFields(columns);
  const sampled = queries === undefined ? undefined : readQueries(queries, vectors.dim);
  const runner = runnerHere(vectors, { onProgress, signal });
  const { index } = await build(runner, { ...settings, lists, queries: sampled, earlier });
  return new Index(index);
}

/**
 * @param {Source} source
 * @param {Public.LoadIndexOptions | undefined} given
 * @param {FileOpener} [openFile]
 */
export async function loadIndexFrom(source, given, openFile) {
  const options = checkOptions(given, LOAD_OPTIONS, 'loadIndex');
  const model = await loadFrom(source, options, openFile, roomForIndex);
  return new Index(await indexOf(model, () => throwIfAborted(options.signal)));
}

/** @type {(handle: any) => any} */
export function attach(handle) {
  if (!handle?.sharedIndex) return attachModel(handle);
  const { info, entries, meanSize, layout, address, model: shared } = handle.sharedIndex;
  const model = attachModel(shared);
  const [table, centroids] = TABLE_NAMES.map((name) => model.table(name));
  const block = new Block({ arena: storeOf(table, 'rows').block.arena, address, size: layout.size, isPinned: true });
  const index = new InvertedFile(info, centroids, table);
  return new Index(Object.assign(index, { entries, meanSize, lists: { block, layout } }));
}

// ---- The vectors that a caller gives, as pieces for tasks on this thread

const PIECE_FLOATS = 1 << 19;
const MAX_PIECE_ROWS = 2048;

/**
 * @param {PublicTable} table which has the ids and the labels
 * @param {Pick<PublicTable, 'dim' | 'gather'>} owner gives the rows: the table, or the index that it belongs to
 * @param {string} name
 */
function openStored(table, owner, name) {
  const store = storeOf(table, name);
  const { changes } = store;
  const mapping = store.mapping();
  const ids = countUp(table.rows).filter((id) => mapping[id] !== PRUNED && id !== table.paddingIndex);
  function unchanged() {
    if (storeOf(table, name).changes === changes) return store;
    throw new EmbagError('EMBAG_CHANGED', `${name} was changed while its index was being built`);
  }
  /** @type {(first: number, end: number) => Input} */
  const read = (first, end) => unchanged() && floats(owner.gather(ids.subarray(first, end)), name);
  const labels = () => unchanged().labels?.parts;
  return { dim: owner.dim, ids, idCount: table.rows, read, labels, fields: () => copyFields(unchanged().fields) };
}

/**
 * @param {any} given
 * @param {unknown} givenDim
 * @param {string} name
 */
function openFloats(given, givenDim, name) {
  const { dim, storedRows, read } = openWeights(given, givenDim, name);
  /** @type {(first: number, end: number) => Input} */
  const view = (first, end) => checkWhole(floats(given.subarray(first * dim, end * dim), name), (end - first) * dim);
  return { dim, ids: countUp(storedRows), idCount: storedRows, read: ArrayBuffer.isView(given) ? view : read };
}

/**
 * @param {any} given
 * @param {unknown} givenDim
 * @param {string} name
 * @param {PublicTable} [table] that of `given`, if it is an index
 * @returns {Vectors}
 */
function openVectors(given, givenDim, name, table = given instanceof Table ? given : undefined) {
  const opened = table ? openStored(table, given, name) : openFloats(given, givenDim, name);
  const { dim, ids, read } = opened;
  if ((givenDim ?? dim) !== dim) throw new EmbagError('EMBAG_ARGUMENT', `${name} has dim ${dim}, not ${givenDim}`);
  const step = Math.min(Math.ceil(PIECE_FLOATS / dim), MAX_PIECE_ROWS);
  const pieces = Array.from({ length: Math.ceil(ids.length / step) }, (_, i) => ({
    firstRow: i * step,
    rows: Math.min(step, ids.length - i * step),
  }));
  return {
    ...opened,
    pieces,
    read: ({ firstRow, rows }) => [read(firstRow, firstRow + rows), { rowOf: (row) => ids[firstRow + row] }],
  };
}
