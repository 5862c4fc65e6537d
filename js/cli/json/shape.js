// Works out from the start of a JSON file where its rows lie, and takes a row as named cells.

import { show } from '../../errors.js';
import { LIMITS } from '../limits.js';
import { isFraction, isValue, listOf, most } from '../records/cells.js';
import { SAMPLE_ROWS } from '../records/columns.js';
import { ask, badInput, shellWord } from '../terminal.js';
import { forget, walk } from './walk.js';

/** @import { OpenFile } from '../disk.js' */
/** @import { ReadOptions } from '../formats/source.js' */
/** @import { Visit } from './walk.js' */
/** @import { Cell, Members } from '../records/cells.js' */
/** @import { Workspace } from '../workspace.js' */

/** @param {any} value */
export const isContainer = (value) => typeof value === 'object' && value !== null && !(value instanceof Float32Array);

/** The numbers of a list, or of an object whose keys count from 0. @param {any} value @returns {Members | undefined} */
export function numbersOf(value) {
  if (value instanceof Float32Array) return value;
  if (!isContainer(value) || !Object.hasOwn(value, 0)) return undefined;
  const isNumber = (/** @type {unknown} */ member) =>
    member === null || (typeof member === 'string' && isValue(member));
  if (!isNumber(value[0])) return undefined;
  const members = Object.values(value);
  return members.every((member, i) => isNumber(member) && i in value) ? members.map(String) : undefined;
}

/**
 * Adds a value's cells under a name, and those of its fields under dotted ones.
 * @param {Map<string, Cell>} cells
 * @param {string} name
 * @param {any} value
 */
function addCells(cells, name, value) {
  if (!isContainer(value)) return void cells.set(name, value instanceof Float32Array ? value : String(value ?? ''));
  const numbers = numbersOf(value);
  if (numbers) cells.set(name, numbers);
  else if (Array.isArray(value)) addCells(cells, name, value.length === 1 ? value[0] : '');
  else for (const key of Object.keys(value)) addCells(cells, name ? `${name}.${key}` : key, value[key]);
}

/**
 * A record's cells are named by their keys, joined by dots, and a tuple's "#0", "#1"… A list of one stands for its
 * member. A row that is only a vector has one cell, named "".
 * @param {any} row
 * @param {boolean} spreadsVector whether such a vector is a tuple instead
 */
export function cellsOf(row, spreadsVector) {
  /** @type {Map<string, Cell>} */
  const cells = new Map();
  const numbers = numbersOf(row);
  const tuple = numbers ? spreadsVector && [...numbers] : Array.isArray(row) && row.length > 1 && row;
  if (tuple) for (const [i, member] of tuple.entries()) addCells(cells, `#${i}`, member);
  else addCells(cells, '', row);
  return cells;
}

/** The name of a cell's column, which a tuple's does not have. @param {string} name */
export const columnName = (name) => (/^(#\d+)?$/.test(name) ? undefined : name);

/** A step of a path: a key, or EACH. @typedef {string | null} Step */
/**
 * @typedef {object} Shape
 * @property {Step[]} path
 * @property {any[]} rows
 * @property {string[]} [keys] those of the sampled rows, if they lie in maps
 * @property {boolean} [isOneMap]
 * @property {boolean} [mayBeRecords] the rows lie in lists that mostly have one, as records do and batches do not
 */

/** Stands for every member of a list or a map. */
export const EACH = null;
/** No record has more vectors than this, so an object that does is a map. */
const MAX_VECTOR_FIELDS = 8;
const LONGEST_NUMERAL = 40;

export const threeDimensions = () =>
  badInput(
    'it has several vectors in the place of a row, and 3 dimensions are not a table. ' +
      'Save each vector as an entry of its own, or keep one for each row',
  );

/** The keys of the objects that lead to a value, joined by dots. @param {Pick<Visit, 'key' | 'stack'>} visit */
export const nameOf = ({ key, stack }) =>
  [...stack.map((level) => level.key), key].filter((step) => typeof step === 'string').join('.');

/** The keys that lead to the rows, as --json-key names them. @param {Shape} shape */
export const rowsNameOf = ({ path }) => path.filter((step) => step !== EACH).join('.');

/**
 * The value's own numbers, if it is a vector or has fractions for fields.
 * @param {any} value
 * @returns {(string | number)[]}
 */
function ownNumbers(value) {
  if (typeof value === 'string') return listOf(value)?.members.filter(isFraction) ?? [];
  const numbers = numbersOf(value);
  if (numbers) return [...numbers];
  const fractions = isContainer(value)
    ? Object.values(value).filter((m) => typeof m === 'string' && isFraction(m))
    : [];
  return fractions.length > 1 ? fractions : [];
}

/** @param {any} value @returns {boolean} */
const holdsVector = (value) =>
  ownNumbers(value).length > 0 || (isContainer(value) && Object.values(value).some(holdsVector));

/**
 * How many fractions the longest vector in a value has.
 * @param {any} value
 * @param {boolean} entersLists
 * @returns {number}
 */
function weightOf(value, entersLists) {
  const isOpen = isContainer(value) && (entersLists || !Array.isArray(value));
  const inner = isOpen ? Object.values(value).map((member) => weightOf(member, entersLists)) : [];
  return inner.reduce((a, b) => Math.max(a, b), ownNumbers(value).filter(isFraction).length);
}

/** @param {any} value */
const holdingKeys = (value) =>
  isContainer(value) && !numbersOf(value) ? Object.keys(value).filter((key) => holdsVector(value[key])) : [];

/** How many vectors a value has, if it is a vector or a list of them. @param {any} value */
export const countVectors = (value) =>
  numbersOf(value) ? 1 : Array.isArray(value) && value.every(holdsVector) ? value.length : 0;

/** Whether objects give labels to rows, rather than names to fields. @param {any[]} objects */
function areMaps(objects) {
  const keys = objects.map(holdingKeys);
  if (keys.some(({ length }) => length > MAX_VECTOR_FIELDS)) return true;
  const areAllRows = objects.every((object, i) => 2 * keys[i].length > Object.keys(object).length);
  return areAllRows && (objects.length === 1 || new Set(keys.flat()).size === keys.flat().length);
}

/** Whether an object's members are records with the same fields. @param {any} object */
function hasRecordsAlike(object) {
  const members = Object.values(object);
  const fieldsOf = (/** @type {any} */ member) => isContainer(member) && !Array.isArray(member) && Object.keys(member);
  const [first] = members.map(fieldsOf);
  if (members.length < 2 || !first || holdingKeys(members[0]).length > 2) return false;
  return most(members, (member) => `${fieldsOf(member)}` === `${first}`) && holdsVector(members[0]);
}

/**
 * The rows in some values, which all lie at `path`.
 * @param {any[]} values
 * @param {Step[]} path
 * @returns {Shape}
 */
function findRows(values, path) {
  const here = { path, rows: values };
  const holders = values.filter((value) => holdingKeys(value).length > 0);
  if (holders.length === 0) return here;
  if (holders.every(Array.isArray)) {
    const isTuple = (/** @type {any[]} */ list) => holdingKeys(list).length === 1 && typeof list[0] === 'string';
    if (holders.every(isTuple) || (values.length > 1 && holders.every(({ length }) => length === 1))) return here;
    if (path.at(-1) === EACH && holders.every((list) => list.length > 2 && holdingKeys(list).length === list.length)) {
      throw threeDimensions();
    }
    if (path.at(-1) === EACH) return here;
    const mayBeRecords = values.length > 1 && !most(values, (value) => holdingKeys(value).length !== 1);
    return { ...(mayBeRecords && path.length > 0 && { mayBeRecords }), ...findRows(holders.flat(), [...path, EACH]) };
  }

  const asMap = () => ({
    path: [...path, EACH],
    rows: holders.flatMap(Object.values),
    keys: holders.flatMap(Object.keys),
    isOneMap: holders.length === 1,
  });
  const keys = [...new Set(holders.flatMap(holdingKeys))];
  const mayBeMap = path.at(-1) !== EACH || keys.length === holders.length;
  if (mayBeMap && holders.length === 1 && hasRecordsAlike(holders[0])) return asMap();
  const inner = keys.slice(0, 2 * MAX_VECTOR_FIELDS).map((key) => {
    const members = holders.filter((holder) => Object.hasOwn(holder, key)).map((holder) => holder[key]);
    const shape = findRows(members, [...path, key]);
    return { shape, weight: shape.rows.length > members.length ? weightOf(shape.rows[0], false) : -1 };
  });
  const [best] = inner.sort((a, b) => b.weight - a.weight);
  // One entry's few vectors are not the table if as many entries beside it have a vector each.
  const singles = holders.flatMap(Object.values).filter((member) => countVectors(member) === 1);
  if (mayBeMap && singles.length >= best.shape.rows.length && areMaps(holders)) return asMap();
  // Beside its vector, a record may have a list of boxes or offsets.
  const ownWeight = holders.length > 1 ? Math.max(...Object.values(holders[0]).map((m) => weightOf(m, false))) : 0;
  if (best.weight > ownWeight || (best.weight === 0 && ownWeight === 0)) return best.shape;
  return mayBeMap && areMaps(holders) ? asMap() : here;
}

/** Whether a dotted name leads to the other, or on from it. @param {string} name @param {string} other */
const isOnSameBranch = (name, other) =>
  name === '' || `${name}.`.startsWith(`${other}.`) || other.startsWith(`${name}.`);

/**
 * The file's first documents, the last perhaps cut short. Long lists of other things are cut short too.
 * @param {OpenFile} file
 * @param {string | undefined} jsonKey all that lies outside it is left out
 * @param {Workspace} workspace
 */
async function readDocuments(file, jsonKey, workspace) {
  /** @type {any[]} */
  const documents = [];
  /** @type {WeakMap<object, number>} */
  const sizes = new WeakMap();
  let [vectors, kept] = [0, 0];
  const enough = new Error('the sample is whole');
  /** @param {Visit} visit */
  function keep(visit) {
    const { value, parent, stack } = visit;
    const isWanted = jsonKey === undefined || !parent || isOnSameBranch(nameOf(visit), jsonKey);
    const size = (sizes.get(parent ?? documents) ?? 0) + 1;
    sizes.set(parent ?? documents, size);
    const isVector = isWanted && ownNumbers(value).length > 0;
    // A vector that the kernel left comes as numerals, one at a time.
    const mayBeNumeral = typeof value === 'string' && value.length < LONGEST_NUMERAL;
    const isSurplus = !isVector && size > (mayBeNumeral ? LIMITS.columns : SAMPLE_ROWS);
    if (!isWanted || isSurplus) return forget(visit);
    if (!parent) documents.push(value);
    vectors += Number(isVector);
    kept += value?.length ?? 1;
    const hasEnoughVectors = vectors >= SAMPLE_ROWS || (vectors >= 2 * MAX_VECTOR_FIELDS && kept >= LIMITS.columns);
    if (!hasEnoughVectors && kept < LIMITS.jsonRowSize) return;
    if (parent) documents.push(stack[1]?.value ?? parent);
    throw enough;
  }
  await walk(file, workspace, keep, () => false).catch((error) => {
    if (error !== enough) throw error;
  });
  return documents;
}

/**
 * Refuses a shape in which a row, or what may be one, has several vectors.
 * @param {Shape} shape
 * @param {ReadOptions} options
 */
function checkOneVectorEach(shape, { jsonKey, valueColumns }) {
  const counts = shape.rows.map(countVectors);
  if (!valueColumns && most(counts, Boolean) && counts.some((count) => count > 1)) throw threeDimensions();
  if (!shape.mayBeRecords || jsonKey !== undefined) return shape;
  const name = rowsNameOf(shape);
  throw ask(
    `some records have one vector under ${show(name)}, and some have more. Keep one in each record or, ` +
      `to make every vector a row and leave out the records' labels, pass --json-key ${shellWord(name)}`,
  );
}

/**
 * Finds where the rows lie, from the file's first documents.
 * @param {OpenFile} file
 * @param {ReadOptions} options
 * @param {Workspace} workspace
 * @returns {Promise<Shape>}
 */
export async function findShape(file, options, workspace) {
  const { jsonKey } = options;
  const documents = await readDocuments(file, jsonKey, workspace);
  if (documents.some(holdsVector)) return checkOneVectorEach(findRows(documents, []), options);
  if (jsonKey !== undefined) throw ask(`it has no vectors under --json-key ${show(jsonKey)}`);
  // Its rows may still have whole numbers for fields.
  if (documents.length === 1 && Array.isArray(documents[0]) && documents[0].some(isContainer))
    return { path: [EACH], rows: documents[0] };
  if (documents.length > 1) return { path: [], rows: documents };
  throw badInput('it has no list of numbers near its start. If one comes later, name its key with --json-key');
}
