// Turns the enums and structs of a C header into JavaScript. The compiler gives every name, value and offset.
import { readFileSync } from 'node:fs';
import { LANGUAGE_FLAGS } from './modules.js';
import { emcc } from './toolchain.js';

/** @typedef {{ name: string, type: string, offset: number }} Field */
/** @typedef {{ name: string, size: number, fields: Field[] }} Struct */
/** `name` is absent for loose constants. @typedef {{ name?: string, values: [string, number][] }} Enum */

const ARRAY = 'embag_array';
const SHORT_LIST = /^uint32_t\[\d\]$/;

/** @param {string} name */
const unprefixed = (name) => name.replace(/^embag_/i, '');
/** @param {string} name */
const camel = (name) => unprefixed(name).replace(/_(.)/g, (_, letter) => letter.toUpperCase());
/** @param {string} name */
const pascal = (name) => camel(name).replace(/^./, (letter) => letter.toUpperCase());

/** @param {string} header @param {string} flag */
const askCompiler = (header, flag) => emcc(['-x', 'c', header, ...LANGUAGE_FLAGS, '-fsyntax-only', '-Xclang', flag]);

/** The size and the offsets of each struct, by the line that it starts on. @param {string} header */
function readLayouts(header) {
  const records = askCompiler(header, '-fdump-record-layouts-complete').split('*** Dumping AST Record Layout');
  return new Map(
    records.flatMap((record) => {
      const [, path, line] = /\| \w* ?\((?:unnamed|anonymous)[^)]* at (\S+):(\d+):\d+\)\n/.exec(record) ?? [];
      const offsets = [...record.matchAll(/^ *(\d+) \| {3}\S/gm)].map(([, offset]) => Number(offset));
      return path === header ? [[Number(line), { size: Number(/sizeof=(\d+)/.exec(record)?.[1]), offsets }]] : [];
    }),
  );
}

/** @param {any} declaration @returns {Enum['values']} */
function valuesOf(declaration) {
  let next = 0;
  /** @type {(node: any) => string | undefined} */
  const valueIn = (node) => node && (node.kind === 'ConstantExpr' ? node.value : valueIn(node.inner?.[0]));
  return declaration.inner
    .filter((/** @type {any} */ { kind }) => kind === 'EnumConstantDecl')
    .map((/** @type {any} */ constant) => {
      next = Number(valueIn(constant) ?? next) + 1;
      return [unprefixed(constant.name), next - 1];
    });
}

/** What the header itself declares, leaving out what it includes. @param {string} header */
function readHeader(header) {
  const source = readFileSync(header);
  const layouts = readLayouts(header);
  /** @type {any[]} */
  const declarations = JSON.parse(askCompiler(header, '-ast-dump=json')).inner;
  /** @type {Enum[]} */
  const enums = [];
  /** @type {Struct[]} */
  const structs = [];
  for (const [i, declaration] of declarations.entries()) {
    const { kind, loc, id, inner } = declaration;
    if (loc.includedFrom || loc.offset === undefined) continue;
    const next = declarations[i + 1];
    const name = next?.inner?.[0]?.ownedTagDecl?.id === id ? next.name : undefined;
    if (kind === 'EnumDecl') enums.push({ name, values: valuesOf(declaration) });
    if (kind !== 'RecordDecl') continue;
    const layout = layouts.get(source.subarray(0, loc.offset).toString().split('\n').length);
    if (!layout) throw new Error(`${header}: the compiler gave no layout for ${name}`);
    const fields = inner
      .filter((/** @type {any} */ field) => field.kind === 'FieldDecl')
      .map((/** @type {any} */ field, /** @type {number} */ i) => {
        return { name: camel(field.name), type: field.type.qualType, offset: layout.offsets[i] };
      });
    structs.push({ name, size: layout.size, fields });
  }
  return { enums, structs };
}

/** A struct's size and offsets, as an enum. @param {Struct} struct @returns {Enum} */
const offsetsOf = ({ name, size, fields }) => ({
  name: name === ARRAY ? 'array_struct' : name,
  values: [['SIZE', size], ...fields.map(({ name, offset }) => /** @type {[string, number]} */ ([name, offset]))],
});

/** `Mode_SUM` is `Mode.SUM` in a form that bundlers inline, which keeps the object out of the core. @param {Enum} declared */
function constantsCode({ name, values }) {
  const prefix = name ? `${pascal(name)}_` : '';
  return values.map(([constant, value]) => `export const ${prefix}${constant} = ${value};`).join('\n');
}

/** @param {Enum} declared */
function objectCode({ name, values }) {
  if (!name) return [];
  return `export const ${pascal(name)} = /** @type {const} */ ({ ${values.map((pair) => pair.join(': ')).join(', ')} });`;
}

/**
 * The type of a struct's fields, and a function that writes them. Long lists are left to the caller.
 * @param {Struct} struct
 * @param {Struct[]} known
 */
function writerCode({ name, fields }, known) {
  if (name === ARRAY) return [];
  const written = fields.filter(({ type }) => !type.endsWith(']') || SHORT_LIST.test(type));
  const isStruct = (/** @type {string} */ type) => known.some((other) => other.name === type);
  const types = written.map(({ name, type }) => {
    if (type === ARRAY) return `${name}?: import('../js/wasm/arrays.js').KernelArray`;
    if (SHORT_LIST.test(type)) return `${name}: number[]`;
    // An address may be an object that knows it only when it is written.
    if (type.endsWith('*')) return `${name}: { valueOf(): number }`;
    return `${name}: ${isStruct(type) ? `${pascal(type)}Fields` : 'number | boolean'}`;
  });
  // Steps from one field to the next repeat, and so gzip far better than offsets do. The engine adds them up.
  const statements = written.map(({ name, type, offset }, i) => {
    const step = written[i + 1] ? ` at += ${written[i + 1].offset - offset};` : '';
    if (type === ARRAY) return `to.bind(at, fields.${name});${step}`;
    if (isStruct(type)) return `write${pascal(type)}(to, at, fields.${name});${step}`;
    if (SHORT_LIST.test(type)) return `to.words.set(fields.${name}, at >>> 2);${step}`;
    if (/(double|64_t|16_t|8_t)$/.test(type)) throw new Error(`${name}: only fields of four bytes can be written`);
    return `to.${type === 'float' ? 'floats' : 'words'}[at >>> 2] = fields.${name};${step}`;
  });
  if (written[0]?.offset) statements.unshift(`at += ${written[0].offset};`);
  const title = pascal(name);
  return [
    `/** @typedef {{ ${types.join(', ')} }} ${title}Fields */`,
    `/** @type {import('../js/wasm/instance.js').Writer<${title}Fields>} */`,
    `export function write${title}(to, at, fields) {`,
    ...statements.map((statement) => `  ${statement}`),
    '}',
  ].join('\n');
}

/**
 * The JavaScript for some headers, and the size of their largest struct.
 * @param {string[]} headers
 * @param {{ name: string, headers: string[] }} [used] a module whose structs theirs may hold
 */
export function translate(headers, used) {
  const read = headers.map(readHeader);
  const [enums, structs] = [read.flatMap((each) => each.enums), read.flatMap((each) => each.structs)];
  const numbers = [...enums, ...structs.map(offsetsOf)];
  const isHeld = (/** @type {Struct} */ { name }) =>
    structs.some(({ fields }) => fields.some(({ type }) => type === name));
  const held = used?.headers.flatMap((header) => readHeader(header).structs).filter(isHeld) ?? [];
  const imports = held.flatMap(({ name }) => [
    `import { write${pascal(name)} } from './${used?.name}.js';`,
    `/** @import { ${pascal(name)}Fields } from './${used?.name}.js' */`,
  ]);
  // esbuild inlines only the constants that come before everything else in a file.
  const parts = [
    ...numbers.map(constantsCode),
    ...numbers.flatMap(objectCode),
    ...imports,
    ...structs.flatMap((struct) => writerCode(struct, [...structs, ...held])),
  ];
  return { code: parts.join('\n\n'), largestStruct: Math.max(0, ...structs.map(({ size }) => size)) };
}
