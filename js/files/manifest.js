// The manifest: the JSON under a file's `embag` metadata key, which docs/file-format.md describes.
import { checkDistinct, checkLimit, checkStrings, isRecord } from '../arguments.js';
import { EmbagError, mustBe } from '../errors.js';
import { checkJsonSize, encodeText, parseJson } from '../json.js';
import { checkTableCount } from '../models/names.js';
import { checkBits, checkDim } from '../tables/formats.js';

/** @import { TableEntry } from '../types/index.js' */

export const MANIFEST_KEY = 'embag';
const NEWEST_VERSION = 2;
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

/** Each table's entry, by its name. @param {string} text @returns {Map<string, TableEntry>} */
export function parseManifest(text) {
  checkJsonSize(encodeText(text), 'it');
  const { version, tables } = parseJson(text, 'it') ?? {};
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
  return new Map(
    tables.map(({ name, ...entry }) => [
      name,
      { ...withoutFields(entry, null), bits: checkBits(entry.bits), dim: checkDim(entry.dim) },
    ]),
  );
}

/** It says the oldest version whose readers understand all of it. @param {(TableEntry & { name: string })[]} tables */
export function manifestText(tables) {
  const version = tables.some(({ weighted }) => weighted !== undefined) ? 2 : 1;
  return JSON.stringify({ version, tables });
}
