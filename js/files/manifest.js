// The manifest: the JSON under a file's `embag` metadata key, which docs/file-format.md describes.
import { checkDistinct, checkLimit, checkStrings, isRecord } from '../arguments.js';
import { EmbagError, mustBe } from '../errors.js';
import { checkJsonSize, encodeText, parseJson } from '../json.js';
import { asInManifest, FORWARD, parseGraphs } from '../models/graph.js';
import { checkTableCount } from '../models/names.js';
import { checkBits, checkDim } from '../tables/formats.js';

/** @import { Graphs } from '../models/graph.js' */
/** @import { TableEntry } from '../types/index.js' */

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
export const withoutFields = (entry, absent) =>
  Object.fromEntries(Object.entries(entry).filter(([, value]) => value !== absent));

/** @param {string} text @returns {{ version: number, entries: Map<string, TableEntry>, graphs: Record<string, any>, indexes: any }} */
export function parseManifest(text) {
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
  // Earlier versions gave these fields no meaning.
  const graphs = (version > 2 ? named : null) ?? (version > 1 && (graph ?? null) !== null ? { [FORWARD]: graph } : {});
  if (!isRecord(graphs)) throw mustBe('graphs', 'an object', graphs);
  for (const each of Object.values(graphs)) if (!isRecord(each)) throw mustBe('each graph', 'an object', each);
  return { version, entries, graphs, indexes };
}

/**
 * It says the oldest version whose readers understand all of it.
 * @param {(TableEntry & { name: string })[]} tables
 * @param {Graphs} graphs
 * @param {[string, string][]} indexes the name of each table that has one, and that of the index
 * @param {number} leastVersion what the rest of the file needs
 */
export function manifestText(tables, graphs, indexes, leastVersion) {
  const { graph, graphs: named } = asInManifest(Object.entries(parseGraphs(graphs)));
  const needsVersion2 = graph || tables.some(({ weighted, forgotten }) => (weighted ?? forgotten) !== undefined);
  const text = JSON.stringify({
    version: Math.max(leastVersion, named ? 3 : needsVersion2 ? 2 : 1),
    tables,
    indexes: indexes.length > 0 ? Object.fromEntries(indexes) : undefined,
    graph,
    graphs: named,
  });
  checkJsonSize(encodeText(text), 'the manifest');
  return text;
}
