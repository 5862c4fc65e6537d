// Decides from the flags which of an input's tensors become tables, with what, and which are copied.
import { existsSync } from 'node:fs';
import { allocate, bytesOf, checkLimit } from '../../arguments.js';
import { show, showList, within } from '../../errors.js';
import {
  defaultTables,
  INDEX_KEY,
  MANIFEST_KEY,
  planTables,
  readField,
  userMetadata,
  vectorsOf,
} from '../../files/manifest.js';
import { graphTexts, measureTensor } from '../../models/contents.js';
import { integers } from '../../tables/arrays.js';
import { checkPadding } from '../../tables/formats.js';
import { copyIds, meansNoMapping, PRUNED } from '../../tables/ids.js';
import { readInto } from '../disk.js';
import { labelsOfArray, openLabels } from '../formats/open.js';
import { headerOf } from '../formats/source.js';
import { LIMITS } from '../limits.js';
import { about, ask, badInput, showShape } from '../terminal.js';
import { piecesOf, readPiece } from '../work/pieces.js';
import { indexLabels, loadLabels, toIntegers } from './labels.js';

/** @import { QuantizeOptions } from '../commands/quantize.js' */
/** @import { FoundLabels, Source, SourceTensor } from '../formats/source.js' */
/** @import { Workspace } from '../workspace.js' */
/** @import { TableOutline } from '../../files/save.js' */
/** @import { TablePlan } from '../../files/manifest.js' */
/** @import { Graphs } from '../../models/contents.js' */
/** @import { Labels } from '../../tables/labels.js' */
/** @import { TableEntry } from '../../types/index.js' */

/**
 * A table of the output. `isFree` says that nothing has fixed its bits, and `labelsFrom` is what `--labels` named.
 * @typedef {TableOutline & { tensor: SourceTensor, isFree: boolean, mapping?: Int32Array, labels?: Labels,
 *   labelsFrom?: string }} OutputTable
 */
/** @typedef {Omit<QuantizeOptions, 'output'>} Choices */

const DEFAULT_BITS = 8;

/** @param {Source} source */
export function checkNotIndex({ metadata }) {
  if (!Object.hasOwn(metadata, INDEX_KEY)) return;
  const advice = 'Use the file that it was built from, or search it with `embag similar`';
  throw badInput(`it is an index, whose rows cannot be packed again. ${advice}`);
}

/** The tensors that could be tables, largest first. @param {Source} source */
export const matricesOf = ({ tensors }) => defaultTables(tensors).sort((a, b) => b.byteLength - a.byteLength);

/** The paths that `--labels` flags could name. @param {string[]} flags */
export const labelFilesOf = (flags) => flags.flatMap((flag) => [flag, flag.slice(flag.indexOf('=') + 1)]);

/** @param {Source} source */
function noTable({ tensors, misfits }) {
  const [first] = tensors.values();
  if (misfits.length > 0) return badInput(`it has no table: ${show(misfits[0].name)} ${misfits[0].problem}`);
  const dimensions = first?.shape.length;
  const why =
    dimensions === 2
      ? 'a table holds floats or integers'
      : `${dimensions === 1 ? 'one dimension is' : `${dimensions} dimensions are`} not a table`;
  const example = first ? `: ${show(first.name)} is ${first.dtype} [${first.shape.join(', ')}], and ${why}` : '';
  return badInput(`it has no table of rows × dim floats${example}`);
}

/**
 * The plans of the tables that the flags choose, and of those that an embag file keeps as they are.
 * @param {Source} source
 * @param {Choices} options
 */
function planAll(source, { tables, bits, dropOthers }) {
  checkNotIndex(source);
  const matrices = matricesOf(source);
  const header = headerOf(source);
  const isEmbag = Object.hasOwn(source.metadata, MANIFEST_KEY);
  if (!isEmbag && !tables && matrices.length > 1) {
    const listed = matrices.slice(0, 10).map(({ name, shape }) => `${show(name)} (${showShape(shape)})`);
    const more = matrices.length > listed.length ? ', and more that `embag inspect` lists' : '';
    throw ask(
      `it has ${matrices.length} 2-D tensors. So that no dense layer is quantized by accident, ` +
        `choose with --tables among ${listed.join(', ')}${more}`,
    );
  }
  const { plans: chosen, graphs } = planTables(header, { bits, tables });
  if (chosen.length === 0) throw tables ? ask('--tables names no table') : noTable(source);
  const byName = new Map(chosen.map((plan) => [plan.name, plan]));
  const listed = isEmbag && !dropOthers ? planTables(header, {}).plans : [];
  return {
    graphs: graphTexts({ graphs }),
    chosen: new Set(chosen),
    all: [...new Set([...listed.map((plan) => byName.get(plan.name) ?? plan), ...chosen])],
  };
}

/**
 * A mapping of any integer type as the int32 of a file, checked as loading will check it.
 * @param {SourceTensor} tensor
 * @param {number} storedRows
 */
async function readMapping(tensor, storedRows) {
  const data = allocate(measureTensor(tensor.name, tensor).type, tensor.shape[0]);
  for (const piece of piecesOf(tensor, await tensor.locate())) {
    bytesOf(data).set(readPiece(piece), piece.firstRow * data.BYTES_PER_ELEMENT);
  }
  if (meansNoMapping(data.length, data[0])) return undefined;
  return within(`tensor ${show(tensor.name)}`, () => copyIds(integers(data, 'mapping'), storedRows, PRUNED));
}

/**
 * Refuses a vector of the input that has not one element for each row.
 * @param {SourceTensor} tensor
 * @param {number} rows
 */
function checkLength(tensor, rows) {
  const [length] = tensor.shape;
  if (length === rows) return tensor;
  throw badInput(`tensor ${show(tensor.name)} has length ${length}, but the table has ${rows} rows`);
}

/** @param {SourceTensor} tensor */
async function readWhole(tensor) {
  const { fd, start } = await tensor.locate();
  return readInto(fd, allocate(Uint8Array, tensor.byteLength), start);
}

/**
 * @param {TablePlan} plan
 * @param {number} rows
 * @param {(tensor: { name: string }) => SourceTensor} take
 */
async function readFields(plan, rows, take) {
  const fields = new Map();
  for (const [name, field] of plan.fields) {
    const tensors = field.tensors.map(take);
    checkLength(tensors[0], rows);
    const contents = await Promise.all(tensors.map(readWhole));
    fields.set(
      name,
      within(`table ${show(plan.name)}`, () => readField(field, contents)),
    );
  }
  return fields;
}

/**
 * Which file or array `--labels` gives to each table.
 * @param {string[]} flags
 * @param {string[]} names of the chosen tables
 */
function assignLabels(flags, names) {
  /** @type {Map<string, string>} */
  const assigned = new Map();
  for (const flag of flags) {
    const named = names.filter((name) => flag.startsWith(`${name}=`)).sort((a, b) => b.length - a.length);
    if (named.length === 0 && names.length > 1)
      throw ask(`with several tables, --labels must be TABLE=FILE for one of ${showList(names)}`);
    const [name] = [...named, ...names];
    if (assigned.has(name)) throw ask(`--labels is given twice for table ${show(name)}`);
    assigned.set(name, named.length > 0 ? flag.slice(name.length + 1) : flag);
  }
  return assigned;
}

/**
 * @param {Source} source
 * @param {Choices} options
 * @param {Workspace} workspace
 * @returns {Promise<{ tables: OutputTable[], others: SourceTensor[], metadata: Record<string, string>, graphs: Graphs
 *   }>}
 */
export async function selectTensors(source, options, workspace) {
  const { chosen, all, graphs } = planAll(source, options);
  if (options.name !== undefined && chosen.size > 1) throw ask(`--name is for one table, but there are ${chosen.size}`);
  const entries = new Map(
    /** @type {[string, TableEntry][]} */ (Array.isArray(options.tables) ? [] : Object.entries(options.tables ?? {})),
  );
  const labelPaths = assignLabels(
    options.labels ?? [],
    [...chosen].map(({ name }) => name),
  );
  const others = new Map(source.tensors);
  const misfits = new Set(source.misfits);
  /** @param {{ name: string }} tensor */
  function take({ name }) {
    others.delete(name);
    return /** @type {SourceTensor} */ (source.tensors.get(name));
  }

  /** @param {TablePlan} plan @param {number} rows @returns {Promise<FoundLabels | undefined>} */
  async function findLabels(plan, rows) {
    const path = labelPaths.get(plan.name);
    if (path !== undefined) return about(`--labels ${path}`, () => givenLabels(path, rows));
    const arrays = source.misfits.filter(({ shape, asLabels }) => asLabels && shape[0] === rows);
    if (arrays.length === 1 && all.filter((other) => other.storedRows === rows).length === 1) {
      misfits.delete(arrays[0]);
      return labelsOfArray(arrays[0], rows);
    }
    const own = plan.labels ? take(plan.labels) : take(plan).labels;
    const isJson = own?.dtype === 'U8';
    return own && { tensor: isJson ? own : checkLength(own, rows), isJson };
  }

  /** @param {string} path of a file, or the name of an array in the input @param {number} rows */
  function givenLabels(path, rows) {
    const misfit = source.misfits.find(({ name }) => name === path);
    const array = misfit ?? source.tensors.get(path);
    const isFile = !array || (source.format !== 'npz' && existsSync(path));
    if (isFile) return openLabels(path, rows, options, workspace);
    if (misfit) misfits.delete(misfit);
    // A graph may read the tensor too.
    else if (graphs.size === 0) take(array);
    return labelsOfArray(array, rows);
  }

  /**
   * A table's labels with their index, if it has any.
   * @param {TablePlan} plan
   * @param {number} rows
   * @param {Int32Array | undefined} mapping
   */
  async function makeLabels(plan, rows, mapping) {
    let found = await findLabels(plan, rows);
    if (!found) return undefined;
    const areNew = labelPaths.has(plan.name) || entries.get(plan.name)?.labels !== undefined;
    let forgotten = plan.forgotten && (await readWhole(checkLength(take(plan.forgotten), rows)));
    // A removed id that has been given a row again takes its new label.
    if (areNew) forgotten = forgotten?.map((flag, id) => (mapping?.[id] === PRUNED ? flag : 0));
    if (options.integerLabels && found.isJson && chosen.has(plan) && rows > 0) {
      const tensor = await toIntegers(found.tensor, rows, forgotten, workspace);
      if ('locate' in tensor) found = { tensor, isJson: false };
      else workspace.notes.push(`the labels of table ${show(plan.name)} stay strings: ${tensor.problem}`);
    }
    const labels = await loadLabels(found, rows, workspace);
    return within(`table ${show(plan.name)}`, () => indexLabels(labels, forgotten, !areNew));
  }

  /** @type {OutputTable[]} */
  const tables = [];
  for (const plan of all) {
    const { dim, storedRows, settings } = plan;
    checkLimit(Math.max(storedRows, plan.mapping?.shape[0] ?? 0), LIMITS.rows, `table ${show(plan.name)}`, 'rows');
    const [tensor, entry, isChosen] = [take(plan), entries.get(plan.name), chosen.has(plan)];
    const mapping = plan.mapping && (await readMapping(take(plan.mapping), storedRows));
    const rows = mapping?.length ?? storedRows;
    within(`table ${show(plan.name)}`, () => checkPadding(settings.paddingIndex, rows));
    const labels = await makeLabels(plan, rows, mapping);
    const fields = await readFields(plan, rows, take);
    for (const vector of vectorsOf(plan)) take(vector);
    const isFree = isChosen && tensor.dtype !== 'U8' && (entry?.bits ?? options.bits) === undefined;
    const name = (isChosen ? options.name : undefined) ?? plan.name;
    tables.push({
      ...settings,
      name,
      bits: isFree ? DEFAULT_BITS : plan.bits,
      dim,
      storedRows,
      pooling: (isChosen && (entry?.pooling ?? options.pooling)) || settings.pooling,
      tensor,
      isFree,
      mapping,
      mappedIds: mapping?.length,
      labels,
      labelsFrom: labelPaths.get(plan.name),
      labelOutline: labels?.outline,
      fields,
    });
  }

  for (const { name, problem, asLabels } of options.dropOthers ? [] : misfits) {
    const asFlag = asLabels ? `, or make it a table's labels with --labels [TABLE=]${name}` : '';
    throw ask(`array ${show(name)} cannot be copied: it ${problem}. Leave it out with --drop-others${asFlag}`);
  }
  const metadata = userMetadata(source);
  if (options.dropOthers) return { tables, others: [], metadata, graphs: new Map() };
  if (graphs.size > 0 && tables.some(({ name }, i) => name !== all[i].name)) {
    throw ask(
      'its graph reads tables by their names, so --name would break it. Leave out --name, or the graph with --drop-others',
    );
  }
  return { tables, others: [...others.values()], metadata, graphs };
}
