// Writes a module's builds as hex inside JavaScript. js/wasm/module.js reads them back.

/** @import { Inlined } from '../../js/wasm/module.js' */

const HEADER_BYTES = 8;
const CUSTOM_SECTION = 0;
const CODE_SECTION = 10;
const MEMORY_IMPORT = 'memory\x02';

/**
 * Cuts a module at the start of each section and of each function. Custom sections, which come last, are dropped.
 * @param {Buffer} wasm
 */
export function partsOf(wasm) {
  let at = HEADER_BYTES;
  function readNumber() {
    let number = 0;
    for (let shift = 0, byte = 128; byte >= 128; shift += 7) {
      byte = wasm[at++];
      number += (byte & 127) << shift;
    }
    return number;
  }
  const starts = [0];
  while (at < wasm.length && wasm[at] !== CUSTOM_SECTION) {
    starts.push(at);
    const isCode = wasm[at++] === CODE_SECTION;
    const end = readNumber() + at;
    for (let functions = isCode ? readNumber() : 0; functions > 0; functions--) {
      starts.push(at);
      at = readNumber() + at;
    }
    at = end;
  }
  return starts.map((start, i) => wasm.subarray(start, starts[i + 1] ?? at));
}

/**
 * The source of a JavaScript module whose default export is an Inlined.
 * @param {Buffer[]} builds the plain one, and perhaps the relaxed one
 */
export function inline(builds) {
  const hexOfBuilds = builds.map((wasm) => partsOf(wasm).map((part) => part.toString('hex')));
  // The two forms of a function lie side by side, where a compressor finds what they have in common.
  const byPosition = hexOfBuilds.flatMap((hex) => [...hex.entries()]).sort(([a], [b]) => a - b);
  const parts = [...new Set(byPosition.map(([, part]) => part))];
  /** @type {Inlined} */
  const inlined = {
    parts,
    builds: hexOfBuilds.map((hex) => hex.map((part) => parts.indexOf(part))),
    flagsAt: builds[0].indexOf(MEMORY_IMPORT) + MEMORY_IMPORT.length,
  };
  return `export default ${JSON.stringify(inlined, null, 1)};`;
}
