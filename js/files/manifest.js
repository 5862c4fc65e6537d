// Which of a file's tensors are tables, and how to read each: by the caller's word, or by the manifest, which is the
// JSON under the metadata key `embag`. docs/file-format.md describes it.
import {
  checkChoice,
  checkDistinct,
  checkInteger,
  checkLimit,
  checkOptions,
  checkStrings,
  entriesOf,
  isRecord,
} from '../arguments.js';
import { EmbagError, mustBe, show, showList, within } from '../errors.js';
import { checkJsonSize, encodeText, parseJson } from '../json.js';
import { checkTableCount, FORWARD } from '../models/contents.js';
import { checkFieldName, Field, hasStrings, KINDS, MAX_FIELDS, MAX_ITEMS } from '../tables/fields.js';
import { checkBits, checkDim, checkSettings, FORMATS, rowBytes, SETTING_NAMES } from '../tables/formats.js';
import { meansNoMapping } from '../tables/ids.js';
import { checkCount, MAX_LABEL_BYTES, MAX_LABELS, MIN_STRING_BYTES } from '../tables/labels.js';

/** @import { Kind } from '../tables/fields.js' */
/** @import { Settings } from '../tables/formats.js' */
/** @import { Bits, ErrorCode, LoadOptions, TableEntry } from '../types/index.js' */
/** @import { MemoryOptions } from '../wasm/heap.js' */
/** @import { Header, TensorInfo } from './safetensors.js' */

// ---- The manifest's text

export const MANIFEST_KEY = 'embag';
/** The metadata key that makes a file an index of `embag/search`. */
export const INDEX_KEY = 'embag.index';
const NEWEST_VERSION = 3;
/** Each table has a row of zeros in memory, which costs a file nothing. */
const MAX_TOTAL_DIM = 2 ** 24;

/** The file's metadata, without the manifest. @param {{ metadata: Record<string, string> }} header */
export const userMetadata = ({ metadata: { [MANIFEST_KEY]: _, ...rest } }) => rest;

/** @template {{ dim: number }} T @param {T[]} tables */
export function checkTotalDim(tables) {
  const total = tables.reduce((sum, { dim }) => sum + dim, 0);
  checkLimit(total, MAX_TOTAL_DIM, 'the file', 'columns in its tables');
  return tables;
}

/** @param {object} entry @param {null | undefined} absent the value of the fields to drop */
const withoutFields = (entry, absent) =>
  Object.fromEntries(Object.entries(entry).filter(([, value]) => value !== absent));

/**
 * @param {string} text
 * @returns {{ version: number, entries: Map<string, TableEntry>, graphs: Record<string, any>, indexes: any }}
 */
function parseManifest(text) {
  checkJsonSize(encodeText(text), 'it');
  const { version, tables, graph, graphs: named, indexes } = parseJson(text, 'it') ?? {};
  if (!Number.isInteger(version) || version < 1) throw mustBe('version', 'an integer from 1', version);
  if (version > NEWEST_VERSION) {
    const message = `the file has format version ${version}, and this embag reads up to ${NEWEST_VERSION}. Upgrade it`;
    throw new EmbagError('EMBAG_VERSION', message);
  }
  if (!Array.isArray(tables) || !tables.every(isRecord)) throw mustBe('tables', 'a list of objects', tables);
  checkTableCount(tables.length);
  const names = tables.map(({ name }) => name);
  checkDistinct(checkStrings(names, 'names'), 'names');
  // Python writes null for a field that it leaves out.
  const entries = new Map(
    tables.map(({ name, ...entry }) => [
      name,
      { ...withoutFields(entry, null), bits: checkBits(entry.bits), dim: checkDim(entry.dim) },
    ]),
  );
  // Version 2 brought `graph`, and version 3 `graphs`. Earlier ones gave those fields no meaning.
  const hasLoneGraph = version >= 2 && graph !== undefined && graph !== null;
  let graphs = hasLoneGraph ? { [FORWARD]: graph } : {};
  if (version >= 3) graphs = named ?? graphs;
  if (!isRecord(graphs)) throw mustBe('graphs', 'an object', graphs);
  for (const each of Object.values(graphs)) if (!isRecord(each)) throw mustBe('each graph', 'an object', each);
  return { version, entries, graphs, indexes };
}

// ---- A plan for reading each table

/**
 * How to read one table. `isPacked` says that its tensor already holds the rows, rather than values to pack.
 * @typedef {object} TablePlan
 * @property {string} name
 * @property {TensorInfo} tensor
 * @property {boolean} isPacked
 * @property {Bits} bits
 * @property {number} dim
 * @property {number} storedRows
 * @property {TensorInfo | undefined} mapping
 * @property {TensorInfo | undefined} labels
 * @property {TensorInfo | undefined} forgotten
 * @property {TensorInfo} [index]
 * @property {Map<string, FieldPlan>} fields
 * @property {Settings} settings
 */
/**
 * Its `tensors` are the values, the strings and the items, as far as its kind has those.
 * @typedef {{ name: string, kind: Kind, tensors: TensorInfo[], stringCount: number }} FieldPlan
 */

const ENTRY_FIELDS = ['bits', 'dim', 'mapping', 'forgotten', ...SETTING_NAMES];
const FIELD_ENTRY = ['name', 'kind', 'values', 'strings', 'stringCount', 'items'];

/**
 * The bits that each type of number is kept at, unless others are asked for.
 * @type {Record<string, Bits | undefined>}
 */
const OWN_BITS = { F64: 32, F32: 32, F16: 16, BF16: 32, I8: 8 };

/** @type {Record<'mapping' | 'labels' | 'forgotten' | 'strings' | 'items', [dtypes: RegExp, expected: string]>} */
const VECTORS = {
  mapping: [/^[IU]\d/, 'a vector of integers'],
  labels: [/U8|[IU]64/, 'a U8, I64 or U64 vector'],
  forgotten: [/^U8/, 'a U8 vector'],
  strings: [/^U8/, 'a U8 vector'],
  items: [/^I32/, 'an I32 vector'],
};

/** @param {TensorInfo} tensor */
const holdsValues = ({ dtype, shape }) => shape.length === 2 && OWN_BITS[dtype] !== undefined;

/**
 * A plain file's tables, unless the caller chooses them. Beside floats, I8 is most likely a dense layer.
 * @template {TensorInfo} T
 * @param {ReadonlyMap<string, T>} tensors
 */
export function defaultTables(tensors) {
  const matrices = [...tensors.values()].filter(holdsValues);
  const floats = matrices.filter(({ dtype }) => dtype !== 'I8');
  return floats.length > 0 ? floats : matrices;
}

/**
 * @param {Header} header
 * @param {unknown} name
 * @param {string} role
 */
function findTensor({ tensors }, name, role) {
  const tensor = tensors.get(/** @type {string} */ (name));
  if (tensor) return tensor;
  const largestFirst = [...tensors.values()].sort((a, b) => b.byteLength - a.byteLength).map((other) => other.name);
  throw new EmbagError('EMBAG_NAME', `${role} is ${show(name)}, but the file has only ${showList(largestFirst)}`);
}

/**
 * @param {TensorInfo} tensor
 * @param {string} expected
 * @param {ErrorCode} code
 */
export const wrongTensor = ({ name, dtype, shape }, expected, code = 'EMBAG_ARGUMENT') =>
  new EmbagError(code, `tensor ${show(name)} must be ${expected}, got ${dtype} [${showList(shape)}]`);

/**
 * @param {Header} header
 * @param {unknown} name
 * @param {keyof typeof VECTORS} role
 */
function findVector(header, name, role) {
  if (name === undefined) return undefined;
  const tensor = findTensor(header, name, `its ${role}`);
  const [dtypes, expected] = VECTORS[role];
  if (tensor.shape.length !== 1 || !dtypes.test(tensor.dtype)) throw wrongTensor(tensor, expected);
  const isText = role === 'labels' || role === 'strings';
  if (isText) checkLimit(tensor.byteLength, MAX_LABEL_BYTES, 'the file', `bytes of ${role}`);
  if (role === 'items') checkLimit(tensor.shape[0], MAX_ITEMS, 'the file', 'strings in the lists of a field');
  return tensor;
}

/** @param {Header} header @param {any} entry @returns {FieldPlan} */
function planField(header, entry) {
  const kind = checkChoice(entry.kind, /** @type {Kind[]} */ (Object.keys(KINDS)), 'its kind');
  const { dtype, width } = KINDS[kind];
  const values = findTensor(header, entry.values, 'its values');
  const hasWidth = width === 1 ? values.shape.length === 1 : values.shape.length === 2 && values.shape[1] === width;
  if (values.dtype !== dtype || !hasWidth) throw wrongTensor(values, `${dtype} [ids${width > 1 ? `, ${width}` : ''}]`);
  if (!hasStrings(kind)) return { name: entry.name, kind, tensors: [values], stringCount: 0 };

  const roles = /** @type {const} */ (['strings', 'items']).slice(0, kind === 'list' ? 2 : 1);
  const vectors = roles.map((role) => /** @type {TensorInfo} */ (findVector(header, entry[role] ?? null, role)));
  const most = Math.min(Math.floor(vectors[0].byteLength / MIN_STRING_BYTES), MAX_LABELS);
  const stringCount = checkInteger(entry.stringCount, 0, most, 'stringCount');
  return { name: entry.name, kind, tensors: [values, ...vectors], stringCount };
}

/** @param {Header} header @param {unknown} given */
function planFields(header, given = []) {
  if (!Array.isArray(given)) throw mustBe('fields', 'a list of objects', given);
  checkLimit(given.length, MAX_FIELDS, 'it', 'fields');
  const entries = given.map((entry) => /** @type {any} */ (checkOptions(entry ?? null, FIELD_ENTRY, 'a field')));
  const names = entries.map(({ name }) => name);
  checkDistinct(checkStrings(names, 'the names of fields'), 'fields');
  return new Map(
    names.map((name, i) => [checkFieldName(name), within(`field ${show(name)}`, () => planField(header, entries[i]))]),
  );
}

/**
 * A field of a file, checked.
 * @param {FieldPlan} plan
 * @param {Uint8Array[]} contents the bytes of each of its tensors
 * @param {MemoryOptions} [memoryOptions]
 */
export function readField({ name, kind, stringCount: count }, [values, json, items], memoryOptions) {
  const strings = json && { form: /** @type {const} */ ('U8'), count, labels: json };
  return within(`field ${show(name)}`, () => Field.from({ kind, values, items, strings }, memoryOptions));
}

/**
 * @param {Header} header
 * @param {string} name
 * @param {TableEntry} given
 * @returns {TablePlan}
 */
function planTable(header, name, given) {
  const entry = checkOptions(given, ENTRY_FIELDS, 'its entry');
  const tensor = findTensor(header, name, 'its tensor');
  const isValues = holdsValues(tensor);
  const isBytes = tensor.dtype === 'U8' && tensor.shape.length === 2;
  if (!isValues && !isBytes) throw wrongTensor(tensor, 'a matrix of F64, F32, F16, BF16, I8 or U8');
  if (isBytes && (entry.bits === undefined || entry.dim === undefined)) {
    throw new EmbagError('EMBAG_OPTION', 'it is packed, so its entry in `tables` must give both dim and bits');
  }

  const [storedRows, columns] = tensor.shape;
  const { bits = OWN_BITS[tensor.dtype], dim = columns } = entry;
  const format = { bits: checkBits(bits), dim: checkDim(dim) };
  const expected = isValues ? dim : rowBytes(format.bits, dim);
  if (columns !== expected) throw wrongTensor(tensor, `${expected} wide for dim ${dim} at ${bits} bits`);

  const mapping = findVector(header, entry.mapping, 'mapping');
  const leastIds = mapping?.shape[0] ?? storedRows;
  if (entry.labels !== undefined) checkLimit(leastIds, MAX_LABELS, 'the file', 'rows with labels');
  return {
    name,
    tensor,
    isPacked: isBytes || tensor.dtype === FORMATS[format.bits].dtype,
    ...format,
    storedRows,
    mapping,
    labels: findVector(header, entry.labels, 'labels'),
    forgotten: findVector(header, entry.labels && entry.forgotten, 'forgotten'),
    fields: planFields(header, entry.fields),
    // The number of ids is known for certain only once the mapping is read, and paddingIndex is checked again then.
    settings: checkSettings(entry, Math.max(leastIds, storedRows)),
  };
}

/** @param {Header} header @param {string} text */
function readManifest(header, text) {
  const manifest = parseManifest(text);
  for (const [name, entry] of manifest.entries) {
    const { tensor, bits } = within(`table ${show(name)}`, () => planTable(header, name, entry));
    if (tensor.dtype !== FORMATS[bits].dtype) throw wrongTensor(tensor, `${FORMATS[bits].dtype} at ${bits} bits`);
  }
  return manifest;
}

/**
 * The file's tables, in order, and its graphs by name.
 * @param {Header} header
 * @param {Pick<LoadOptions, 'bits' | 'tables'> & { isIndex?: boolean }} options
 * @returns {{ plans: TablePlan[], graphs: Record<string, any> }}
 */
export function planTables(header, { bits, tables, isIndex = false }) {
  const text = header.metadata[MANIFEST_KEY];
  const manifest =
    text === undefined ? undefined : within('the embag metadata', () => readManifest(header, text), 'EMBAG_FORMAT');
  // In version 1, that key is the user's own.
  const holdsIndex = INDEX_KEY in header.metadata && (manifest?.version ?? 0) >= 2;
  if (isIndex !== holdsIndex) {
    throw new EmbagError('EMBAG_FORMAT', `the file is ${isIndex ? 'no index. Use load' : 'an index. Use loadIndex'}`);
  }
  const listed = manifest?.entries;
  const names = listed ? [...listed.keys()] : defaultTables(header.tensors).map(({ name }) => name);
  if (!listed && !tables && bits !== undefined && names.length > 1) {
    const advice = 'lest a dense layer be quantized, bits needs `tables` to choose among';
    throw new EmbagError('EMBAG_OPTION', `the file has ${names.length} 2-D tensors; ${advice} ${showList(names)}`);
  }

  /** @type {[string, TableEntry][]} */
  const chosen =
    tables === undefined || Array.isArray(tables)
      ? checkDistinct(checkStrings(tables ?? names, 'tables'), 'tables').map((name) => [name, {}])
      : entriesOf(/** @type {Record<string, TableEntry>} */ (tables), 'tables');
  checkTableCount(chosen.length);
  const plans = chosen.map(([name, fields]) =>
    within(`table ${show(name)}`, () => {
      const stored = listed?.get(name);
      const given = { bits, ...checkOptions(fields, ENTRY_FIELDS, 'its entry') };
      /** @type {TableEntry} */
      const entry = { ...stored, ...withoutFields(given, undefined) };
      if (entry.labels !== stored?.labels) entry.forgotten = given.forgotten;
      if (stored?.bits && stored.bits <= 8 && (entry.bits !== stored.bits || entry.dim !== stored.dim)) {
        throw new EmbagError('EMBAG_OPTION', `it is already packed, with dim ${stored.dim} at ${stored.bits} bits`);
      }
      const plan = planTable(header, name, entry);
      const index = plan.labels && header.tensors.get(manifest?.indexes?.[name]);
      return { ...plan, index: index?.dtype === 'U32' ? index : undefined };
    }),
  );
  return { plans: checkTotalDim(plans), graphs: manifest?.graphs ?? {} };
}

/** The tensors that belong to a table, besides its rows. @param {TablePlan} plan */
export const vectorsOf = ({ mapping, labels, forgotten, index, fields }) => [
  ...[mapping, labels, forgotten, index].filter((tensor) => tensor !== undefined),
  ...[...fields.values()].flatMap(({ tensors }) => tensors),
];

/**
 * Refuses labels and fields that are not one for each id. JSON is counted only when it is parsed.
 * @param {TablePlan} plan
 * @param {number} rows
 */
export function checkCounts({ labels, forgotten, fields }, rows) {
  for (const tensor of [labels?.dtype !== 'U8' && labels, forgotten]) {
    if (tensor) within('the file', () => checkCount({ length: tensor.shape[0] }, rows), 'EMBAG_FORMAT');
  }
  for (const { name, tensors } of fields.values()) {
    const [length] = tensors[0].shape;
    if (length !== rows) throw mustBe(`the length of field ${show(name)}`, `${rows}`, length, 'EMBAG_FORMAT');
  }
}

/**
 * A plan's mapping, unless that turns out to mean none. This is for those who do not read all of it.
 * @param {TablePlan} plan
 * @param {(mapping: TensorInfo) => Promise<Iterable<unknown>>} readFirst gives its first entry, or the bytes of that
 */
export async function realMapping({ mapping }, readFirst) {
  if (!mapping || !meansNoMapping(mapping.shape[0])) return mapping;
  return [...(await readFirst(mapping))].some(Boolean) ? mapping : undefined;
}
