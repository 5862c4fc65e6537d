// `embag inspect`. Of a safetensors file, it reads only the header.
import { MAX_DIM } from '../../../generated/tables.js';
import { show } from '../../errors.js';
import { defaultTables, INDEX_KEY, MANIFEST_KEY, planTables, realMapping, vectorsOf } from '../../files/manifest.js';
import { asInManifest } from '../../models/contents.js';
import { describe, inIndex, TABLE_NAMES } from '../../search/file.js';
import { hasStrings, KINDS } from '../../tables/fields.js';
import { isLoadable, tooLargeToLoad } from '../convert/widths.js';
import { openSource } from '../formats/open.js';
import { headerOf, totalBytes } from '../formats/source.js';
import { badInput, columns, section, showBytes, showCount, showPercent, showShape } from '../terminal.js';
import { piecesOf, readPiece } from '../work/pieces.js';
import { Workspace } from '../workspace.js';
import { describeGraph, formatGraph } from './inspect-graph.js';

/** @import { ReadOptions, Source, SourceTensor } from '../formats/source.js' */
/** @import { TablePlan } from '../../files/manifest.js' */
/** @import { Settings } from '../../tables/formats.js' */

/** What tables and indexes both have. @param {TablePlan} plan */
function describeRows({ bits, storedRows, mapping, labels, fields }) {
  const described = [...fields.values()].map(({ name, kind, stringCount, tensors }) => ({
    name,
    kind,
    strings: hasStrings(kind) ? stringCount : undefined,
    bytes: totalBytes(tensors),
  }));
  return {
    rows: mapping?.shape[0] ?? storedRows,
    storedRows,
    bits,
    labels: labels !== undefined,
    integerLabels: labels && labels.dtype !== 'U8' ? true : undefined,
    fields: described.length > 0 ? described : undefined,
  };
}

/** @param {Source} source */
function inspectIndex(source) {
  const { plans } = planTables(headerOf(source), { isIndex: true });
  const [table, centres] = TABLE_NAMES.map((name) => plans.find((plan) => plan.name === name));
  if (!table || !centres) throw badInput('the index lacks its rows or its centres');
  const arePlain = plans.length === 2 && !centres.mapping;
  const { space, probes, recall, isRemote } = inIndex(() => describe(source.metadata, table, centres, arePlain));
  const apart = vectorsOf(table).filter((tensor) => tensor !== table.mapping);
  return {
    ...describeRows(table),
    dim: space.dim,
    bytes: totalBytes([...source.tensors.values()].filter((tensor) => !apart.includes(tensor))),
    metric: space.cosine ? 'cosine' : 'dot',
    lists: centres.storedRows,
    probes,
    recall,
    remote: isRemote || undefined,
  };
}

/** @param {Source} source @param {Workspace} workspace */
async function inspectTables(source, { notes }) {
  const { [MANIFEST_KEY]: manifest, ...metadata } = source.metadata;
  const tensors = [...source.tensors.values()];
  const matrices = defaultTables(source.tensors).filter(({ shape }) => shape[1] > 0 && shape[1] <= MAX_DIM);
  const { plans, graphs } = planTables(headerOf(source), {
    tables: manifest === undefined ? matrices.map(({ name }) => name) : undefined,
  });
  const used = new Set(plans.flatMap((plan) => [plan.tensor, ...vectorsOf(plan)]));
  const readFirst = async (/** @type {{ name: string }} */ { name }) => {
    const tensor = /** @type {SourceTensor} */ (source.tensors.get(name));
    const [piece] = piecesOf(tensor, await tensor.locate());
    return readPiece(piece).slice();
  };
  for (const plan of plans) {
    plan.mapping = await realMapping(plan, readFirst);
    const isTooLarge = manifest !== undefined && !isLoadable({ ...plan, mappedIds: plan.mapping?.shape[0] });
    if (isTooLarge) notes.push(tooLargeToLoad(plan.name));
  }
  return {
    format: source.format,
    tables: plans.map((plan) => {
      const { name, tensor, dim } = plan;
      const { pooling, paddingIndex, features, weighted } = plan.settings;
      const rows = describeRows(plan);
      rows.labels ||= source.tensors.get(name)?.labels !== undefined;
      return {
        name,
        ...rows,
        dim,
        dtype: tensor.dtype,
        bytes: tensor.byteLength,
        pooling,
        paddingIndex,
        features,
        weighted,
      };
    }),
    tensors: [
      ...tensors
        .filter((tensor) => !used.has(tensor))
        .map(({ name, dtype, shape, byteLength }) => ({ name, dtype, shape, bytes: byteLength })),
      ...source.misfits.map(({ name, shape, asLabels }) => ({
        name,
        dtype: asLabels ? 'strings' : 'other',
        shape,
        bytes: undefined,
      })),
    ],
    metadata,
    ...asInManifest(Object.entries(graphs).map(([name, graph]) => [name, describeGraph(graph, source.tensors)])),
  };
}

/** @param {string} file @param {ReadOptions} options */
export function run(file, options) {
  return Workspace.use(file, options, async (workspace) => {
    const source = await openSource(file, options, workspace);
    const contents = Object.hasOwn(source.metadata, INDEX_KEY)
      ? { format: 'embag index', index: inspectIndex(source) }
      : await inspectTables(source, workspace);
    return { file, ...contents, notes: workspace.notes };
  });
}

/** @param {ReturnType<typeof describeRows> & Partial<Settings>} table */
function extrasOf({ rows, storedRows, labels, integerLabels, paddingIndex, features, weighted }) {
  return [
    labels && (integerLabels ? 'integer labels' : 'labels'),
    rows !== storedRows && `${showCount(storedRows, 'row')} stored`,
    paddingIndex !== undefined && `padding index ${paddingIndex}`,
    features && `features ${features.map(show).join(' ')}`,
    weighted !== undefined && (weighted ? 'weighted' : 'unweighted'),
  ].filter(Boolean);
}

/** @param {{ name: string, fields: ReturnType<typeof describeRows>['fields'] }[]} tables */
const formatFields = (tables) =>
  section(
    '<<<>>',
    ['field', 'of', 'holds', 'distinct', 'size'],
    tables.flatMap(({ name: table, fields = [] }) =>
      fields.map(({ name, kind, strings, bytes }) => [name, table, KINDS[kind].noun, strings ?? '', showBytes(bytes)]),
    ),
  );

/** @param {string} file @param {ReturnType<typeof inspectIndex>} index */
function formatIndex(file, index) {
  const { rows, dim, bits, bytes, metric, lists, probes, recall } = index;
  const shownRecall = recall === undefined ? '' : showPercent(recall);
  const cells = [showShape([rows, dim]), `${bits}-bit`, showBytes(bytes), metric, lists, probes, shownRecall];
  return [
    `${file}: embag index`,
    '',
    ...columns('>>><>>><', [
      ['shape', 'type', 'size', 'metric', 'lists', 'probes', 'recall', ''],
      [...cells, extrasOf(index).join(', ')],
    ]),
    ...formatFields([{ name: 'the index', fields: index.fields }]),
  ];
}

/** @param {Awaited<ReturnType<typeof run>>} result */
export function format(result) {
  if ('index' in result) return formatIndex(result.file, result.index);
  const { file, format, tables, tensors, metadata, graph, graphs = {} } = result;
  const named = Object.entries(graphs);
  const counts = [showCount(tables.length, 'table'), showCount(tensors.length, 'other tensor')];
  if (graph) counts.push(`a graph of ${showCount(graph.nodes, 'node')}`);
  if (named.length > 0) counts.push(showCount(named.length, 'graph'));
  return [
    `${file}: ${format}, ${counts.join(', ')}`,
    ...section(
      '<>>><<',
      ['table', 'shape', 'type', 'size', 'pooling', ''],
      tables.map((table) => [
        table.name,
        showShape([table.rows, table.dim]),
        table.dtype === 'U8' ? `${table.bits}-bit` : table.dtype,
        showBytes(table.bytes),
        table.pooling,
        extrasOf(table).join(', '),
      ]),
    ),
    ...formatFields(tables),
    ...(graph ? formatGraph(graph) : []),
    ...named.flatMap(([name, each]) => [
      '',
      `graph ${show(name)}: ${showCount(each.nodes, 'node')}`,
      ...formatGraph(each),
    ]),
    ...section(
      '<>>>',
      ['tensor', 'shape', 'type', 'size'],
      tensors.map(({ name, shape, dtype, bytes }) => [
        name,
        showShape(shape),
        dtype,
        bytes === undefined ? '' : showBytes(bytes),
      ]),
    ),
    ...section(
      '<<',
      ['metadata', ''],
      Object.entries(metadata).map(([key, value]) => [key, show(value)]),
    ),
  ];
}
