// A safetensors file, or a checkpoint in several, by the index that says which has each tensor.
import { dirname, isAbsolute, join } from 'node:path';
import { checkLimit, isRecord } from '../../arguments.js';
import { show } from '../../errors.js';
import { MANIFEST_KEY } from '../../files/manifest.js';
import { checkSize, readHeader } from '../../files/safetensors.js';
import { checkJsonSize, parseJson } from '../../json.js';
import { readAt } from '../disk.js';
import { LIMITS } from '../limits.js';
import { checkNotInput } from '../output.js';
import { about, badInput } from '../terminal.js';
import { checkNotPickle, pickleError } from './open.js';
import { sourceOf } from './source.js';

/** @import { Reader, Source } from './source.js' */

/** @type {Reader} */
export async function readSafetensors(file) {
  let position = 0;
  const { tensors, metadata, total } = await readHeader(async (length) => {
    position += length;
    return readAt(file, position - length, length);
  });
  checkSize(file.size, total);
  return sourceOf(
    Object.hasOwn(metadata, MANIFEST_KEY) ? 'embag' : 'safetensors',
    [...tensors.values()].map((tensor) => ({ ...tensor, locate: () => ({ fd: file.fd, start: tensor.start }) })),
    { metadata },
  );
}

const malformed = (/** @type {string} */ problem) => badInput(`not a valid index of shards: ${problem}`);

/** @param {unknown} name */
function checkShardName(name) {
  if (typeof name !== 'string' || isAbsolute(name) || /(^|[/\\])\.\.([/\\]|$)|\0/.test(name)) {
    throw malformed(`${show(name)} is not a file in its folder`);
  }
  checkNotPickle(name);
  if (name.endsWith('.bin')) throw pickleError();
  return name;
}

/** @type {Reader} */
export async function readShards(file, _, options, workspace) {
  const text = readAt(file, 0, checkLimit(file.size, LIMITS.vocabularyBytes, 'the index', 'bytes'));
  checkJsonSize(text, 'the index');
  const shardNames = parseJson(text, 'the index')?.weight_map;
  if (!isRecord(shardNames)) throw malformed('its weight_map must give a file for each tensor');
  const names = [...new Set(Object.values(shardNames))].map(checkShardName);
  checkLimit(names.length, LIMITS.shards, 'the index', 'shards');

  /** @type {Map<unknown, Source>} */
  const shards = new Map();
  for (const name of names) {
    const path = join(dirname(file.path ?? '.'), name);
    if (options.output) checkNotInput(options.output, [path]);
    shards.set(
      name,
      await about(name, async () => readSafetensors(await workspace.open(path), '', options, workspace)),
    );
  }
  const tensors = Object.entries(shardNames).map(([name, shard]) => {
    const tensor = shards.get(shard)?.tensors.get(name);
    if (!tensor) throw malformed(`${show(shard)} has no tensor ${show(name)}`);
    return tensor;
  });
  const metadata = Object.fromEntries([...shards.values()].flatMap((shard) => Object.entries(shard.metadata)));
  if (Object.hasOwn(metadata, MANIFEST_KEY)) throw malformed('a shard is an embag file, which must be read on its own');
  return sourceOf('sharded-safetensors', tensors, { metadata });
}
