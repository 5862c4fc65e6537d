// Spoiled filters, as a request may send them, and spoiled files with fields. Each is refused, or means what it says.
import assert from 'node:assert/strict';
import { load, quantize, save } from 'embag';
import { open } from 'embag/remote';
import { itemAt, passes, randomFields, randomWhere } from '../catalogues/reference.js';
import { seeded, times } from '../support/random.js';
import { parseFile, rawFile } from '../support/safetensors.js';
import { jsonValues, spoil } from './hostile.js';
import { assertRefusal, attempt, fuzzBothWays, pick } from './oracle.js';

const IDS = [...Array(37).keys()];
const FIELDS = randomFields(seeded(1), IDS.length);
const items = quantize(
  IDS.map((id) => -id),
  { dim: 1, fields: FIELDS },
);
const FILE = save({ items });
const KEYS = ['$and', '$or', '$in', '$gt', '$eq', '$', 'price', 'tags', '__proto__', 'constructor', 'length'];

const passing = (fields, where) => IDS.filter((id) => passes(itemAt(fields, id), where));

fuzzBothWays('a spoiled where', 3000, (random) => {
  const value = () => pick(random, jsonValues());
  const holder = [randomWhere(random)];
  for (let faults = 1 + random.below(2); faults > 0; faults--) {
    spoil(random, holder, () => (random.below(2) ? value() : { [pick(random, KEYS)]: value() }));
  }
  const where = JSON.parse(JSON.stringify(holder[0] ?? null));
  const { result, error } = attempt(() => items.topK([1], Infinity, { where }));
  if (!error) assert.deepEqual([...result.ids], passing(FIELDS, where));
  return !error;
});

/** Whatever values the file turns out to have, a filter must agree with them. */
async function judgeFile(random, bytes) {
  const model = await (random.below(3) ? load(bytes) : open(new Blob([bytes]))).catch(assertRefusal);
  if (model?.names.length !== 1) return false;
  const table = model.table();
  try {
    const fields = await table.fieldsOf(IDS);
    for (const where of times(4, () => randomWhere(random))) {
      const { ids } = await table.topK([1], Infinity, { where, candidates: IDS });
      assert.deepEqual([...ids.sort()], passing(fields, where));
    }
    return true;
  } catch (error) {
    assertRefusal(error);
    return false;
  } finally {
    model.dispose();
  }
}

fuzzBothWays('spoiled bytes of a field', 400, (random) => {
  const { header, start } = parseFile(FILE);
  const names = Object.keys(header).filter((name) => name.includes('.fields.'));
  const [first, end] = header[pick(random, names)].data_offsets;
  const byte = pick(random, [0, 1, 2, 0x22, 0x31, 0x7f, 0x80, 0xff, random.below(256)]);
  return judgeFile(random, FILE.with(start + first + random.below(end - first), byte));
});

fuzzBothWays('a spoiled list of fields', 400, (random) => {
  const { header, start } = parseFile(FILE);
  const manifest = JSON.parse(header.__metadata__.embag);
  const others = [...Object.keys(header), 'number', 'boolean', 'string', 'list', 'null', 1, 7];
  spoil(random, manifest.tables[0].fields, () => pick(random, random.below(3) ? others : jsonValues()));
  header.__metadata__.embag = JSON.stringify(manifest);
  return judgeFile(random, rawFile(header, FILE.subarray(start)));
});
