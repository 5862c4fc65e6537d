// A model as plain data and shared memories, which structured cloning can carry to another thread.
import { EmbagError, mustBe, show } from '../errors.js';
import { Field } from '../tables/fields.js';
import { Labels } from '../tables/labels.js';
import { checkSettings } from '../tables/settings.js';
import { Store } from '../tables/store.js';
import { settingsOf, storeOf, Table } from '../tables/table.js';
import { Block } from '../wasm/heap.js';
import { SharedArena } from '../wasm/shared-arena.js';

/** @import { Contents } from './model.js' */

/** @param {Readonly<Contents>} contents */
export function handleOf({ tables, ...options }) {
  /** @type {SharedArena[]} */
  const arenas = [];
  /** @param {{ block: Block }} owner */
  function placeOf({ block: { arena, address, size } }) {
    const shared = /** @type {SharedArena} */ (arena);
    if (!arenas.includes(shared)) arenas.push(shared);
    return { number: arenas.indexOf(shared), address, size };
  }
  /** @param {Labels | undefined} labels */
  const shareLabels = (labels) => labels && { ...labels.state, place: placeOf(labels) };
  const sharedTables = [...tables].map(([name, table]) => {
    const store = storeOf(table, `table ${show(name)}`);
    if (!store.block.arena.isShared) {
      throw new EmbagError(
        'EMBAG_OPTION',
        `table ${show(name)} is not in shared memory. Load it with { shared: true }`,
      );
    }
    const { bits, dim, rows, storedRows, isMapped, layout, labels, fields } = store;
    return {
      name,
      settings: settingsOf(table),
      store: { bits, dim, rows, storedRows, isMapped, layout, place: placeOf(store) },
      labels: shareLabels(labels),
      fields: [...fields].map(([name, field]) => ({
        name,
        state: field.state,
        place: placeOf(field),
        strings: shareLabels(field.strings),
      })),
    };
  });
  // Bun garbles any object that is named twice after a memory, so those come last and once.
  return { sharedTables, options, memories: arenas.map(({ leases, memory }) => ({ leases, memory })) };
}

/** @param {ReturnType<typeof handleOf>} handle */
export function tablesOf(handle) {
  const { sharedTables: given, options, memories } = handle ?? {};
  if (!given || !options || !memories?.every?.(({ memory }) => memory instanceof WebAssembly.Memory)) {
    throw mustBe(
      'the handle',
      'what model.share() gave, sent by postMessage or workerData (embag/search attaches an index)',
      handle,
    );
  }
  const arenas = memories.map(({ memory, leases }) => new SharedArena(memory, leases));
  /** @param {(typeof given)[0]['store']['place']} place */
  const blockOf = ({ number, address, size }) => new Block({ arena: arenas[number], address, size, isPinned: true });
  /** @param {(typeof given)[0]['labels']} labels */
  const attachLabels = (labels) => labels && new Labels(labels, blockOf(labels.place));
  return new Map(
    given.map(({ name, settings, store: state, labels, fields }) => {
      const store = new Store(state, blockOf(state.place));
      store.labels = attachLabels(labels);
      for (const field of fields) {
        store.fields.set(field.name, new Field(field.state, blockOf(field.place), attachLabels(field.strings)));
      }
      return [name, new Table(store, checkSettings(settings, store.rows))];
    }),
  );
}
