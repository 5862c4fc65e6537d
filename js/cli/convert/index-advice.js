// The `embag index` command that `quantize` suggests for a table that its packing made hard to search.
import { format, parse } from 'node:path';
import { MAX_INDEX_DIM } from '../../../generated/search.js';
import { shellWord } from '../terminal.js';

/** @import { TableEntry } from '../../types/index.js' */
/** @import { QuantizeOptions } from '../commands/quantize.js' */
/** @import { OutputTable } from './select.js' */

/** @param {string} output @param {string | undefined} table to tell several indexes apart */
function indexPath(output, table) {
  const { dir, name } = parse(output);
  const parts = [name, table?.replace(/[^\p{L}\p{N}_.-]/gu, '_'), 'index.safetensors'];
  return format({ dir, base: parts.filter(Boolean).join('.') });
}

/** The table's name, with whatever `--tables` said of its ids and labels. @param {string} name @param {QuantizeOptions} options */
function tableChoice(name, { tables = [] }) {
  const entries = /** @type {Record<string, TableEntry>} */ (Array.isArray(tables) ? {} : tables);
  const { mapping, labels, forgotten, paddingIndex } = entries[name] ?? {};
  const entry = JSON.stringify({ mapping, labels, forgotten, paddingIndex });
  return entry === '{}' && !/^\s*[[{]/.test(name) ? name : `{${JSON.stringify(name)}:${entry}}`;
}

/** @param {QuantizeOptions} options @returns {Record<string, unknown>} */
const readingFlags = (options) => ({
  format: options.format,
  encoding: options.encoding,
  delimiter: options.delimiter === '\t' ? 'tab' : options.delimiter,
  decimal: options.decimal,
  'skip-lines': options.skipLines,
  [options.header ? 'header' : 'no-header']: options.header === undefined ? undefined : true,
  'first-column': options.firstColumn,
  'label-column': options.labelColumn,
  'value-columns': options.valueColumns?.map((item) => [item].flat().join('-')).join(','),
  'row-column': options.rowColumn,
  'label-order': options.labelOrder,
  [options.transpose ? 'transpose' : 'no-transpose']: options.transpose === undefined ? undefined : true,
  'json-key': options.jsonKey,
});

/**
 * It reads the same rows and labels from the same input. There is none for rows too wide to index.
 * @param {string} input
 * @param {QuantizeOptions} options
 * @param {OutputTable} table
 * @param {boolean} isAlone whether the output has no other table
 */
export function indexCommand(input, options, { tensor, name, dim, bits, labelsFrom }, isAlone) {
  if (dim > MAX_INDEX_DIM) return undefined;
  const flags = {
    bits: Math.min(bits, 8),
    table: options.tables || !isAlone ? tableChoice(tensor.name, options) : undefined,
    labels: labelsFrom,
    'integer-labels': options.integerLabels,
    ...readingFlags(options),
  };
  const words = Object.entries(flags).flatMap(([flag, value]) => {
    if (value === undefined) return [];
    return value === true ? `--${flag}` : [`--${flag}`, String(value)];
  });
  const output = indexPath(options.output, isAlone ? undefined : name);
  return ['embag', 'index', input.replace(/^-(?!$)/, './-'), '-o', output, ...words].map(shellWord).join(' ');
}
