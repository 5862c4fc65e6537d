// Labels in JSON: a list, a map in either direction, a tokenizer, records, or columns.
import { checkLimit, isRecord } from '../../arguments.js';
import { show } from '../../errors.js';
import { parseJson } from '../../json.js';
import { LabelWriter } from '../convert/labels.js';
import { blocksOf } from '../disk.js';
import { LIMITS } from '../limits.js';
import { WHOLE } from '../records/cells.js';
import { SAMPLE_ROWS } from '../records/columns.js';
import { labelsOfRecords, placeLabels, rowNumberOf, survey, wrongCount } from '../records/labels.js';
import { ask, badInput } from '../terminal.js';
import { decodeBlocks } from '../text/stretches.js';
import { cellsOf, columnName, isContainer } from './shape.js';

/** @import { LabelJob } from '../records/labels.js' */

/** @param {string} problem */
const notLabels = (problem) => badInput(`it is not a list, a map or records of labels: ${problem}`);

/** JSON, or a list of the lines of JSON Lines. @param {string} text */
function parseDocuments(text) {
  try {
    return parseJson(text, 'it');
  } catch {
    return text
      .split(/[\r\n]+/)
      .flatMap((line) => (line.trim() ? [parseJson(line, 'each line, or else the whole file,')] : []));
  }
}

/** Gives numbers as they are spelled, since a float would round those past 2^53. @param {string} text */
function parseSpelled(text) {
  let [isInString, depth] = [false, 0];
  const quoted = text.replace(/\\.|["[\]{}]|NaN|-?\d[\d.eE+-]*/g, (token) => {
    if (token === '"') isInString = !isInString;
    if (isInString || token === '"') return token;
    if ('[{'.includes(token)) checkLimit(++depth, LIMITS.jsonDepth, 'it', 'or more levels of nesting');
    else if (']}'.includes(token)) depth--;
    else return token === 'NaN' ? 'null' : `"${token}"`;
    return token;
  });
  // An object sorts keys that are integers. A mark keeps them in the file's order.
  return parseDocuments(quoted.replace(/([{,]\s*")(?=~*\d+"\s*:)/g, '$1~'));
}

/** @param {string} key */
const unmarked = (key) => key.replace(/^~(?=~*\d+$)/, '');

/** In the file's order. @param {any} container @returns {[string, any][]} */
const entriesOf = (container) => Object.entries(container).map(([key, value]) => [unmarked(key), value]);

/** Records from columns, which are lists, or maps that are matched by key. @param {[string, any][]} columns */
function recordsOfColumns(columns) {
  const keys = Object.keys(columns.find(([, cells]) => !Array.isArray(cells))?.[1] ?? columns[0][1]);
  const records = keys.map((key, row) =>
    Object.fromEntries(columns.map(([name, cells]) => [name, cells[Array.isArray(cells) ? row : key]])),
  );
  const names = keys.map(unmarked);
  return { records, keys: names.every((key, row) => key === String(row)) ? undefined : names };
}

/** @param {any} tokenizer @returns {[string, unknown][]} */
function tokensOf({ model: { vocab }, added_tokens: added }) {
  if (!isContainer(vocab)) throw notLabels('its model has no vocab');
  // A Unigram tokenizer lists each token with its score.
  const pairs = Array.isArray(vocab)
    ? vocab.map((entry, id) => [Array.isArray(entry) ? entry[0] : entry, id])
    : entriesOf(vocab);
  const all = [...pairs, ...(Array.isArray(added) ? added : []).map((entry) => [entry?.content, entry?.id])];
  return all.map(([token, id]) => {
    if (typeof token !== 'string') throw notLabels(`it pairs ${show(token)} with ${show(id)}`);
    return [token, id];
  });
}

/** @param {[string, any][]} entries @param {LabelJob} job @returns {[string, unknown][]} */
function pairsOfMap(entries, { rows, options: { labelColumn } }) {
  const [rowKeys, rowValues] = [0, 1].map(
    (side) => entries.filter((entry) => rowNumberOf(entry[side], rows) >= 0).length,
  );
  const map = new Map(entries);
  const isTwoWay =
    Math.min(rowKeys, rowValues) === entries.length && !entries.every(([key, value]) => map.get(value) === key);
  if (isTwoWay && labelColumn !== 'key' && labelColumn !== 'value') {
    const [key, value] = entries.find(([from, to]) => map.get(to) !== from) ?? [];
    throw ask(
      'its keys and its values could each be the rows. ' +
        `If row ${value} has the label ${key}, pass --label-column key. If row ${key} has the label ${value}, pass --label-column value`,
    );
  }
  const isByRow = isTwoWay ? labelColumn === 'value' : rowKeys > rowValues;
  return isByRow ? entries.map(([row, label]) => [String(label ?? ''), row]) : entries;
}

/**
 * Labels from a list of strings, or from one column of a list of records.
 * @param {any[]} list
 * @param {LabelJob} job
 * @param {string[]} [keys]
 */
async function labelsOfList(list, job, keys) {
  if (!list.some(isContainer) && !keys) {
    const odd = list.findIndex((label) => typeof label !== 'string');
    if (odd >= 0) throw notLabels(`entry ${odd} is ${show(list[odd])}`);
    if (list.length !== job.rows) throw wrongCount(list.length, job.rows);
    return LabelWriter.of(list, job.workspace);
  }
  const fields = list.map((entry) => cellsOf(entry, true));
  for (const [i, key] of keys?.entries() ?? []) fields[i].set('key', key);
  const names = [...new Set(fields.slice(0, SAMPLE_ROWS).flatMap((cells) => [...cells.keys()]))];
  if (names.length === 0) throw notLabels('its records are empty');
  const textOf = (/** @type {unknown} */ cell) => (typeof cell === 'string' ? cell : '');
  const records = fields.map((cells) => names.map((name) => textOf(cells.get(name))));
  const batches = () => [records];
  const shown = names.map((name) => columnName(name)?.split('.').map(unmarked).join('.'));
  return labelsOfRecords(batches, shown, await survey(batches, job.rows), job);
}

/**
 * The entries of a map that was written in parts. Records repeat their keys, and such parts do not.
 * @param {any[]} list
 */
function entriesOfParts(list) {
  if (list.length < 2 || !list.every(isRecord)) return undefined;
  const entries = list.flatMap(entriesOf);
  const { size } = new Set(entries.map(([key]) => key));
  // A label may come twice, for two rows.
  const areParts = size === entries.length || (entries.length === list.length && 2 * size > entries.length);
  return areParts && size > 1 ? entries : undefined;
}

/** @param {any} json @param {LabelJob} job @returns {Promise<LabelWriter>} */
async function labelsOf(json, job) {
  const { rows } = job;
  if (Array.isArray(json)) {
    const entries = entriesOfParts(json);
    if (!entries) return labelsOfList(json, job);
    if (entries.some(([, value]) => isContainer(value)))
      return labelsOf(Object.fromEntries(json.flatMap(Object.entries)), job);
    return placeLabels(pairsOfMap(entries, job), job);
  }
  if (!isRecord(json)) throw notLabels(`it is ${show(json)}`);
  if (isRecord(json.model) && 'vocab' in json.model) return placeLabels(tokensOf(json), job);
  const entries = entriesOf(json);
  const inner = entries.filter(([, value]) => isContainer(value));
  if (inner.length === 0) return placeLabels(pairsOfMap(entries, job), job);
  if (inner.length === 1) return labelsOf(inner[0][1], job);

  // pandas's orient="split" keeps the names of the columns apart from the rows.
  const { columns: names, data, index } = /** @type {any} */ (json);
  if (Array.isArray(names) && Array.isArray(data) && data.every(Array.isArray)) {
    const records = data.map((cells, row) => ({
      ...(index && { index: index[row] }),
      ...Object.fromEntries(names.map((name, i) => [name, cells[i]])),
    }));
    return labelsOfList(records, job);
  }
  const { labelColumn = '' } = job.options;
  // In a map from row to record, a number names a column and not a key.
  const namesColumn = inner.length === rows && WHOLE.test(labelColumn);
  const chosen = !namesColumn && inner.find(([name]) => name && name === labelColumn);
  if (chosen) return labelsOf(chosen[1], { ...job, options: { ...job.options, labelColumn: undefined } });
  const isColumn = (/** @type {any} */ value) =>
    Object.keys(value).length === rows && (Array.isArray(value) || Object.hasOwn(value, '~0'));
  const columns = inner.filter(([, value]) => isColumn(value));
  if (columns.length > 0) {
    const { records, keys } = recordsOfColumns(columns);
    return labelsOfList(records, job, keys);
  }
  const [keys, records] = [0, 1].map((side) => inner.map((entry) => entry[side]));
  if (records.length === rows) return labelsOfList(records, job, keys);
  throw ask(
    `it has no entry for each of the ${rows} rows. If its labels are under a key such as ${show(inner[0][0])}, name that with --label-column`,
  );
}

/** @param {LabelJob} job */
export function readLabels(job) {
  checkLimit(job.file.size, LIMITS.vocabularyBytes, 'the vocabulary', 'bytes');
  const text = [...decodeBlocks(blocksOf(job.file), job.options.encoding)].join('');
  return labelsOf(parseSpelled(text), job);
}
