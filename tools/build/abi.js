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

/** @param {Enum} declared */
function enumCode({ name, values }) {
  if (!name) return values.map(([constant, value]) => `export const ${constant} = ${value};`).join('\n');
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
    if (type === ARRAY) return `${name}?: import('../js/wasm/instance.js').KernelArray`;
    if (SHORT_LIST.test(type)) return `${name}: number[]`;
    // An address may be an object that knows it only when it is written.
    if (type.endsWith('*')) return `${name}: { valueOf(): number }`;
    return `${name}: ${isStruct(type) ? `${pascal(type)}Fields` : 'number | boolean'}`;
  });
  const statements = written.map(({ name, type, offset }) => {
    const at = `at + ${offset}`;
    if (type === ARRAY) return `to.bind(${at}, fields.${name});`;
    if (isStruct(type)) return `write${pascal(type)}(to, ${at}, fields.${name});`;
    if (SHORT_LIST.test(type)) return `to.words.set(fields.${name}, (${at}) >>> 2);`;
    if (/(double|64_t|16_t|8_t)$/.test(type)) throw new Error(`${name}: only fields of four bytes can be written`);
    return `to.${type === 'float' ? 'floats' : 'words'}[(${at}) >>> 2] = fields.${name};`;
  });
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
 * @param {{ name: string, headers: string[] }[]} included the modules whose structs theirs may hold
 */
export function translate(headers, included = []) {
  const read = headers.map(readHeader);
  const enums = read.flatMap((header) => header.enums);
  const structs = read.flatMap((header) => header.structs);
  const fieldTypes = new Set(structs.flatMap(({ fields }) => fields.map(({ type }) => type)));
  const imported = included.flatMap((module) =>
    module.headers
      .flatMap((header) => readHeader(header).structs)
      .filter(({ name }) => fieldTypes.has(name))
      .map((struct) => ({ ...struct, path: `./${module.name}.js` })),
  );
  const parts = [
    ...imported.map(({ name, path }) => `import { write${pascal(name)} } from '${path}';`),
    ...imported.map(({ name, path }) => `/** @import { ${pascal(name)}Fields } from '${path}' */`),
    ...[...enums, ...structs.map(offsetsOf)].map(enumCode),
    ...structs.flatMap((struct) => writerCode(struct, [...structs, ...imported])),
  ];
  return { code: parts.join('\n\n'), largestStruct: Math.max(0, ...structs.map(({ size }) => size)) };
}
