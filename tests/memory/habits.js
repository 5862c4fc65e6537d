// Ways of using tables that must not waste memory. They run in Node and in a browser.
//
// `run` may grow the process by `mostMegabytes`: at its peak, or with `isAfterwards` at its end. It gives what it keeps.
import { fromPacked, load, Model, save, saveStream } from '../../js/index.js';
import { compile } from '../../js/ops/index.js';

const ROW_BYTES = 4000;

/** Bytes for tables up to this size, in which row r starts with r. They are touched, so they count from the start. */
function rowsFor(megabytes) {
  const floats = new Float32Array((megabytes * 1e6) / 4).fill(1);
  for (let at = 0; at < floats.length; at += ROW_BYTES / 4) floats[at] = at / (ROW_BYTES / 4);
  const bytes = new Uint8Array(floats.buffer);
  return (size) =>
    fromPacked(bytes.subarray(0, Math.floor((size * 1e6) / ROW_BYTES) * ROW_BYTES), { dim: 1000, bits: 32 });
}

function checked(tables) {
  for (const table of tables) {
    if (table.gather([table.rows - 1])[0] !== table.rows - 1) throw new Error('a table has lost its rows');
  }
  return tables;
}

const largeThenSmall = (growth, collects) => ({
  mostMegabytes: 700,
  prepare: () => rowsFor(150 + 20 * growth),
  async run(tableOf, collect) {
    const kept = [];
    for (let turn = 0; turn < 20; turn++) {
      tableOf(150 + turn * growth).dispose();
      kept.push(tableOf(0.1));
      if (collects) await collect();
    }
    return checked(kept);
  },
});

const smallOfEachModel = (disposes) => ({
  mostMegabytes: 100,
  isAfterwards: true,
  prepare() {
    const tableOf = rowsFor(50);
    return save({ large: tableOf(50), small: tableOf(0.1) });
  },
  async run(file, collect) {
    const kept = [];
    async function keepOne() {
      const model = await load(file);
      if (disposes) model.table('large').dispose();
      kept.push(model.table('small'));
    }
    for (let turn = 0; turn < 20; turn++) await keepOne();
    await collect();
    await collect();
    return checked(kept);
  },
});

export const HABITS = {
  'a large table and then a small one, 20 times': largeThenSmall(0, false),
  'the same, with collections': largeThenSmall(0, true),
  'the same, slowly growing': largeThenSmall(1, false),
  'the same, slowly growing, with collections': largeThenSmall(1, true),

  'keeping every 40th of 1,600 tables': {
    mostMegabytes: 600,
    prepare: () => rowsFor(2),
    async run(tableOf, collect) {
      const kept = [];
      for (let turn = 0; turn < 1600; turn++) {
        const table = tableOf(2);
        if (turn % 40 === 0) kept.push(table);
      }
      await collect();
      return checked(kept);
    },
  },

  'forgetting 250 loads': {
    mostMegabytes: 300,
    prepare: () => save({ table: rowsFor(14)(14) }),
    async run(file) {
      for (let turn = 0; turn < 250; turn++) checked([(await load(file)).table()]);
    },
  },

  'the same, beside 100 tables that are kept': {
    mostMegabytes: 500,
    prepare() {
      const tableOf = rowsFor(14);
      return { file: save({ table: tableOf(14) }), kept: Array.from({ length: 100 }, () => tableOf(4.3)) };
    },
    async run({ file, kept }) {
      for (let turn = 0; turn < 250; turn++) checked([(await load(file)).table()]);
      return checked(kept);
    },
  },

  'keeping 8 models that were used, and disposing of their large tables': {
    mostMegabytes: 100,
    isAfterwards: true,
    prepare: () => smallOfEachModel(true).prepare(),
    async run(file, collect) {
      const kept = [];
      for (let turn = 0; turn < 8; turn++) {
        kept.push(await load(file));
        kept[turn].bag({ keys: ['large', 'small'], values: [0, 0], lengths: [1, 1] });
        kept[turn].table('large').dispose();
      }
      await collect();
      await collect();
      return kept;
    },
  },

  'a model of 20 large tables': {
    mostMegabytes: 200,
    prepare() {
      const tableOf = rowsFor(40);
      return Array.from({ length: 20 }, (_, i) => [`${i}`, tableOf(40)]);
    },
    run: (entries) => [new Model(new Map(entries)), checked(entries.map(([, table]) => table))],
  },

  'compiling a model of large tables': {
    mostMegabytes: 20,
    async prepare() {
      const tableOf = rowsFor(200);
      const nodes = ['a', 'b'].map((table) => ({ op: 'embedding', name: table, input: 'id', table }));
      const graph = { inputs: { id: { shape: [null], dtype: 'int64' } }, nodes, outputs: ['a', 'b'] };
      const tables = { a: tableOf(200), b: tableOf(200) };
      const model = await load(saveStream(tables, { graph }));
      compile({ inputs: { x: { shape: [1] } }, nodes: [{ op: 'abs', name: 'y' }], outputs: ['y'] });
      return { model, tables };
    },
    run({ model }) {
      const graph = compile(model);
      if (graph.run({ id: [40_000] }).b[0] !== 40_000) throw new Error('the graph reads another row');
      return graph;
    },
  },

  '60 models that share a table': {
    mostMegabytes: 12,
    prepare() {
      const tableOf = rowsFor(15);
      return { shared: tableOf(15), owns: Array.from({ length: 60 }, () => tableOf(0.1)) };
    },
    run: ({ shared, owns }) => [owns.map((own) => new Model({ shared, own })), checked([shared, ...owns])],
  },

  'keeping the small table of 20 models, and disposing of the large': smallOfEachModel(true),
  'keeping the small table of 20 models, and forgetting the large': smallOfEachModel(false),

  'forgetting 200 tables without ever yielding': {
    mostMegabytes: 400,
    prepare: () => rowsFor(20),
    run(tableOf) {
      for (let turn = 0; turn < 200; turn++) tableOf(20);
    },
  },
};
