// Each form that a catalogue can have. Those that are remote answer with promises, so the tests await every call.
import { attach, load, quantize, save } from 'embag';
import { open, openIndex } from 'embag/remote';
import { attach as attachIndex, buildIndex, loadIndex } from 'embag/search';

const tableFile = (rows, options) => save({ items: quantize(rows, options) });
const indexFile = async (rows, options) => (await buildIndex(rows, { bits: 8, ...options })).save();

export const CHANGEABLE = {
  'a table': {
    make: async (rows, options) => quantize(rows, options),
    save: (table) => save({ items: table }),
    load: async (file) => (await load(file)).table(),
  },
  'an index': {
    make: (rows, options) => buildIndex(rows, { bits: 8, ...options }),
    save: (index) => index.save(),
    load: loadIndex,
  },
};

/** Each gives a catalogue, and a loaded one with the same rows. */
export const FORMS = {
  'a table': async (rows, options) => [quantize(rows, options)],
  'a shared table': async (rows, options) => [
    attach(structuredClone((await load(tableFile(rows, options), { shared: true })).share())).table(),
  ],
  'a remote table': async (rows, options) => [
    (await open(new Blob([tableFile(rows, options)]))).table(),
    quantize(rows, options),
  ],
  'an index': async (rows, options) => [await buildIndex(rows, { bits: 8, ...options })],
  'a shared index': async (rows, options) => [
    attachIndex(structuredClone((await loadIndex(await indexFile(rows, options), { shared: true })).share())),
  ],
  'a remote index': async (rows, options) => {
    const file = await indexFile(rows, { ...options, remote: true });
    return [await openIndex(new Blob([file])), await loadIndex(file)];
  },
};
