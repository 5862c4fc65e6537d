// A graph comes from the network. Whatever is changed in one, it runs or gets an EmbagError, and never harms a table.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { EmbagError, Model } from 'embag';
import { compile } from 'embag/ops';
import fc from 'fast-check';
import { randomModel, randomRequest } from '../graphs/random.js';
import { pick } from '../ops/support.js';
import { check, seeds } from '../support/properties.js';
import { seeded } from '../support/random.js';

const ODD_NUMBERS = [0, 1, 2, 3, -1, -2, 9, 0.5, 2 ** 31, 2 ** 32 + 1, 1e300];
const ODD = [...ODD_NUMBERS, null, true, '', 'int64', 'bool', 'offsets', '__proto__', [], [null], [0, 0], {}];

/** Each `[holder, key]` in some JSON. */
const placesIn = (value) =>
  Object.keys(value).flatMap((key) => [
    [value, key],
    ...(value[key] && typeof value[key] === 'object' ? placesIn(value[key]) : []),
  ]);

function mutate(random, graph) {
  const places = placesIn(graph);
  const [holder, key] = pick(random, places);
  const alike = places.filter(([, other]) => other === key || random.below(50) === 0);
  const [otherHolder, otherKey] = pick(random, alike);
  const changes = [
    () => pick(random, ODD),
    () => otherHolder[otherKey],
    () => otherHolder[otherKey],
    () => (typeof holder[key] === 'number' ? holder[key] + pick(random, [-1, 1]) : undefined),
    () => pick(random, Object.keys(graph.inputs ?? {})),
  ];
  holder[key] = structuredClone(pick(random, changes)());
}

test('a changed graph runs or is refused', () => {
  const outcomes = { ran: 0, refused: 0 };
  const property = fc.property(seeds, (seed) => {
    const random = seeded(seed);
    const model = randomModel(random);
    const tables = Object.fromEntries(model.names.map((name) => [name, model.table(name)]));
    const tensors = Object.fromEntries(model.tensorNames.map((name) => [name, model.tensor(name)]));
    const before = Object.values(tables).map((table) => table.packed());
    const { request } = randomRequest(random, model.graph.inputs, 3);
    for (let turn = 0; turn < 20; turn++) {
      const { graph } = model;
      for (let left = random.below(2); left >= 0; left--) mutate(random, graph);
      let compiled;
      try {
        compiled = compile(new Model(tables, { tensors, graph }));
        compiled.run(request);
        outcomes.ran++;
      } catch (error) {
        assert.ok(error instanceof EmbagError, `${error.stack}\n${JSON.stringify(graph)}`);
        outcomes.refused++;
      }
      compiled?.dispose();
    }
    assert.deepEqual(
      Object.values(tables).map((table) => table.packed()),
      before,
    );
    model.dispose();
  });
  check(property, 150);
  assert.ok(outcomes.ran > 100 && outcomes.refused > 100, JSON.stringify(outcomes));
});
