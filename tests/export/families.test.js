// Families of models, single operators and random programs, exported whole:
// embag must give PyTorch's outputs on the unpacked tables.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { load } from 'embag';
import { compile } from 'embag/ops';
import { temporaryFolder } from '../support/folders.js';
import { bytesOf, floatsOf, TORCHREC_PYTHON, withoutTorchRec } from '../torchrec/support.js';
import { runScript } from './python.js';

/** Each tolerance is a share of the largest value that PyTorch gives for the output. */
const PRECISIONS = [
  { title: 'by default', options: undefined, tolerance: 2e-3 },
  { title: 'in float32', options: { precision: 'float32' }, tolerance: 1e-5 },
];
/** An int8 operator may be one code from PyTorch's, which moves the codes after it. */
const INT8_TOLERANCE = 0.03;

const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value)]));

const flat = ({ dtype, data }) => (dtype === 'int64' ? new BigInt64Array(bytesOf(data).buffer) : floatsOf(data));

function nest(values, [size, ...inner]) {
  if (inner.length === 0) return values;
  const step = values.length / size;
  return Array.from({ length: size }, (_, at) => nest(values.slice(at * step, (at + 1) * step), inner));
}

/** Plain arrays, in which an id is a BigInt only if a number cannot hold it. */
function nested(tensor) {
  const plain = (value) => (typeof value === 'bigint' && !Number.isSafeInteger(Number(value)) ? value : Number(value));
  return nest(Array.from(flat(tensor), plain), tensor.shape);
}

/** A jagged input is already as `run` takes it. */
const inputsAs = (form, inputs) => mapValues(inputs, (input) => (input.dtype ? form(input) : input));

function largestOutputs(requests) {
  const largest = {};
  for (const [name, { data }] of requests.flatMap(({ outputs }) => Object.entries(outputs))) {
    largest[name] = floatsOf(data)
      .filter(Number.isFinite)
      .reduce((most, value) => Math.max(most, Math.abs(value)), largest[name] ?? 0);
  }
  return largest;
}

function assertOutputsClose(actual, { title, outputs }, bounds) {
  assert.deepEqual(Object.keys(actual), Object.keys(outputs));
  for (const [name, { data }] of Object.entries(outputs)) {
    const [got, expected] = [actual[name], floatsOf(data)];
    assert.ok(got instanceof Float32Array);
    assert.equal(got.length, expected.length, `${title}: the length of ${name}`);
    const isClose = (value, index) => Object.is(got[index], value) || Math.abs(got[index] - value) <= bounds[name];
    const at = expected.findIndex((value, index) => !isClose(value, index));
    assert.equal(at, -1, `${title}: ${name}[${at}] is ${got[at]}, and PyTorch gives ${expected[at]}`);
  }
}

async function checkFamily(path, { options, tolerance }) {
  const { isInt8, requests } = JSON.parse(readFileSync(`${path}.json`, 'utf8'));
  const bounds = mapValues(largestOutputs(requests), (largest) => largest * (isInt8 ? INT8_TOLERANCE : tolerance));
  const model = await load(`${path}.safetensors`);
  const graph = compile(model, options);
  for (const request of requests) {
    const outputs = graph.run(inputsAs(flat, request.inputs));
    assertOutputsClose(outputs, request, bounds);
    assert.deepEqual(graph.run(inputsAs(nested, request.inputs)), outputs, `${request.title}, in nested arrays`);
  }
  graph.dispose();
  model.dispose();
}

async function checkIndexIsRefused(path, index) {
  const graph = compile(await load(`${path}.safetensors`));
  const request = { x: new Float32Array(24), y: [0, index, 1], z: [0, 0, 0] };
  assert.throws(() => graph.run(request), { code: 'EMBAG_ID' });
}

test('whole models, operators and random programs', { skip: withoutTorchRec() }, async (t) => {
  const folder = temporaryFolder();
  const names = runScript(TORCHREC_PYTHON, 'family_cases.py', folder).trim().split('\n');
  assert.ok(names.includes('dlrm') && names.includes('activations'));
  for (const name of names) {
    for (const precision of PRECISIONS) {
      await t.test(`${name}, ${precision.title}`, () => checkFamily(join(folder, name), precision));
    }
  }
  for (const name of ['one hot', 'scatter']) {
    for (const index of [-1, 4]) {
      await t.test(`${name} throws at the index ${index}`, () => checkIndexIsRefused(join(folder, name), index));
    }
  }
});
