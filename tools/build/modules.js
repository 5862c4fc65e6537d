// The wasm modules, and how each is compiled.
import { readdirSync } from 'node:fs';

/**
 * `headers` specify the kernels, and `shared` lists the files outside `folder` that they are built from.
 * @typedef {{ name: string, folder: string, headers: string[], shared: string[], slot: number, builds: Build[],
 *   flags?: string[] }} Module
 * @typedef {{ suffix: string, flags: string[] }} Build
 */

const PAGE_BYTES = 1 << 16;
/** Address 0 is NULL, and the addresses just above it stay unused. */
const NULL_BYTES = 1024;
/** Every memory starts with a page of constants for each module, which then needs no relocating. */
export const SLOTS = 4;
export const CONSTANTS_END = SLOTS * PAGE_BYTES;
/** After the constants, each memory has room for one instance of every module, up to here. */
export const RESERVED_BYTES = 5 << 20;

export const BRIDGE_HEADER = 'src/bridge.h';
const COMMON = ['src/simd.h', BRIDGE_HEADER];
const ARRAYS = [...COMMON, 'src/arrays.h', 'src/arrays.c'];
const ROWS = [
  ...ARRAYS,
  'src/tables/embag.h',
  ...['rows', 'pieces', 'doubles', 'ranking'].flatMap((name) => [`src/tables/${name}.h`, `src/tables/${name}.c`]),
];
const BAGS = [...ARRAYS, 'src/tables/embag.h', 'src/tables/bounds.h', 'src/tables/bounds.c'];

/** @type {Build} */
export const PLAIN = { suffix: '', flags: [] };
/** The same sources, in which src/simd.h then offers an 8-bit dot product. @type {Build} */
export const RELAXED = { suffix: '-relaxed', flags: ['-mrelaxed-simd'] };
const BOTH = [PLAIN, RELAXED];

/** @type {Module[]} */
export const MODULES = [
  {
    name: 'tables',
    folder: 'src/tables',
    headers: ['src/tables/embag.h'],
    shared: ARRAYS,
    slot: 0,
    builds: BOTH,
    // The linker vectorises loops in spite of -fno-vectorize. Here those that gain by it are written with vectors.
    flags: ['-Wl,-mllvm,-force-vector-width=1'],
  },
  {
    name: 'ops',
    folder: 'src/ops',
    headers: ['src/ops/ops.h', 'src/ops/graph.h'],
    shared: BAGS,
    slot: 1,
    builds: BOTH,
  },
  { name: 'cli', folder: 'src/cli', headers: ['src/cli/cli.h'], shared: COMMON, slot: 2, builds: [PLAIN] },
  {
    name: 'search',
    folder: 'src/search',
    headers: ['src/search/search.h'],
    shared: ROWS,
    slot: 3,
    builds: [PLAIN],
  },
];

/** @param {Module} module */
export function sourcesOf({ folder, shared }) {
  const names = readdirSync(folder).filter((name) => /\.[ch]$/.test(name));
  return [...shared, ...names.sort().map((name) => `${folder}/${name}`)];
}

/** Where a module's constants start and must end. @param {Module} module */
export const constantsOf = ({ slot }) => ({ start: slot * PAGE_BYTES + NULL_BYTES, end: (slot + 1) * PAGE_BYTES });

export const LANGUAGE_FLAGS = ['-std=c11', '-msimd128', '-mbulk-memory', '-mnontrapping-fptoint'];

// Binaryen would otherwise inline any function with one caller, NOINLINE or not. It must not be told that traps
// never happen, or it drops the loads that stand in for prefetches.
const BINARYEN_PASSES = ['--one-caller-inline-max-function-size=0', '--converge', '-Oz'];

/** @param {Module} module @param {Build} build */
export function emccArguments(module, { flags }) {
  return [
    ...sourcesOf(module).filter((path) => path.endsWith('.c')),
    ...[...LANGUAGE_FLAGS, ...flags, ...(module.flags ?? []), '-Wall', '-Wextra', '-Werror', '-O2', '-flto'],
    // The kernels are vectorised and unrolled by hand; doing it again only adds bytes.
    ...['-fno-vectorize', '-fno-slp-vectorize', '-fno-unroll-loops', '-ffp-contract=off', '-fno-math-errno'],
    `-sBINARYEN_EXTRA_PASSES=${BINARYEN_PASSES}`,
    // Binaryen leaves named functions in their order, which is then the same in each build. The names are cut out
    // later.
    '--profiling-funcs',
    ...['--no-entry', '-sSTANDALONE_WASM', '-sIMPORTED_MEMORY', '-sALLOW_MEMORY_GROWTH', '-sMAXIMUM_MEMORY=4GB'],
    // The linker's stack is never used: the host gives each instance its own.
    ...['-sMALLOC=none', '-sSTACK_SIZE=16', `-sGLOBAL_BASE=${constantsOf(module).start}`],
    `-sINITIAL_MEMORY=${CONSTANTS_END}`,
    // A first build would otherwise compile C++'s libraries too.
    '-sDEFAULT_TO_CXX=0',
  ];
}
