// Outside the browser, every engine gives the same bits.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { before, describe, test } from 'node:test';
import { runInNewContext } from 'node:vm';
import { build } from 'esbuild';
import { sample } from '../remote/support.js';
import { findProgram, ROOT, skipUnless } from '../support/needs.js';
import { BUN, DENO, NEWEST_NODE, printJob, run, tool, useProject, withoutRuntimes } from './support.js';

const JSC = findProgram('jsc');
const INLINED_WASM = /flagsAt"?: ?\d/;

/** What needs no network, for engines that have none. It calls `print` with the results as JSON. */
const OFFLINE_JOB = `import { quantize } from 'embag';
  import { buildIndex, loadIndex } from 'embag/search';
  import { runIndexes } from './indexes.js';
  import { runKernels } from './kernels.js';
  runIndexes({ quantize, buildIndex, loadIndex }).then(
    (indexes) => print(JSON.stringify({ kernels: runKernels(), indexes })),
    (error) => print(JSON.stringify(String(error))),
  );`;

describe('the tarball', { skip: withoutRuntimes() }, () => {
  const project = useProject();
  const offlineJob = () => ({ contents: OFFLINE_JOB, resolveDir: project.folder });
  function assertOfflineResults(json) {
    const { kernels, indexes } = project.expected;
    assert.deepEqual(JSON.parse(json), { kernels, indexes });
  }

  test('under this Node gives known results, and the same from a file whole as by ranges', async () => {
    const { digest } = await import(join(project.folder, 'numbers.js'));
    const { table, bytes } = sample(1);
    const { kernels, indexes, ...files } = project.expected;
    const pooled = digest(table.bag([3, 1999, 700, 3]));
    assert.deepEqual(files, {
      aborted: 'EMBAG_ABORTED',
      indexError: 'EMBAG_FORMAT',
      saved: digest(bytes),
      loaded: pooled,
      remote: pooled,
      remoteIndex: [true, 77, 'é 5'],
      remoteError: 'EMBAG_ID',
    });
    assert.deepEqual(kernels.sum, [255, 765]);
    assert.deepEqual(kernels.errors, ['EMBAG_ID', 'EMBAG_ARGUMENT', 'EMBAG_OPTION']);
    assert.equal(Object.keys(indexes).length, 6);
    for (const { lists, recall, built, changed, loaded } of Object.values(indexes)) {
      assert.equal(lists, 520);
      assert.ok(recall > 0.8, `a recall of ${recall}`);
      assert.notEqual(changed.found, built.found);
      assert.equal(loaded, changed.found);
    }
  });

  const COMMANDS = {
    'the newest Node': [NEWEST_NODE],
    Deno: [DENO, 'run', '--cached-only', '--allow-read=.', '--allow-net=127.0.0.1'],
    Bun: [BUN, '--no-install'],
  };
  for (const [name, command] of Object.entries(COMMANDS)) {
    test(`under ${name}`, async () => assert.deepEqual(await printJob(project, ...command), project.expected));
  }

  test('under JavaScriptCore', { skip: !withoutRuntimes() && skipUnless(JSC, 'jsc') }, async () => {
    const outfile = join(project.folder, 'jsc.js');
    await build({ stdin: offlineJob(), inject: [join(project.folder, 'text-classes.js')], bundle: true, outfile });
    assertOfflineResults(await run(project.folder, JSC, [outfile]));
  });

  test('under the edge-light condition, where no wasm may be compiled', async () => {
    const asModules = {
      name: 'wasm?module',
      setup(builder) {
        builder.onLoad({ filter: /\.wasm$/ }, ({ path, suffix }) => {
          assert.equal(suffix, '?module');
          return { contents: `export default importWasm(${JSON.stringify(path)});` };
        });
      },
    };
    const options = { bundle: true, conditions: ['edge-light'], plugins: [asModules], write: false };
    const [{ text }] = (await build({ stdin: offlineJob(), ...options })).outputFiles;
    assert.doesNotMatch(text, INLINED_WASM);
    const globals = {
      importWasm: (path) => new WebAssembly.Module(readFileSync(path)),
      TextDecoder,
      TextEncoder,
      setTimeout,
      WebAssembly: { Instance: WebAssembly.Instance, Memory: WebAssembly.Memory },
    };
    assertOfflineResults(await new Promise((print) => runInNewContext(text, { ...globals, print })));
  });

  describe("from Wrangler's dry run", () => {
    // The older has no WeakRef, and no `cache` option in fetch.
    const DATES = ['2023-03-01', '2026-12-01'];
    before(() => {
      const options = ['--dry-run', '--outdir', 'edge', '--name', 'job', '--compatibility-date', DATES[0]];
      return run(project.folder, NEWEST_NODE, [tool('wrangler'), 'deploy', 'edge.js', ...options]);
    });
    test('the bundle has each module once, as a file', () => {
      const folder = join(project.folder, 'edge');
      assert.equal(readdirSync(folder).filter((name) => name.endsWith('.wasm')).length, 3);
      assert.doesNotMatch(readFileSync(join(folder, 'edge.js'), 'utf8'), INLINED_WASM);
    });
    for (const date of DATES) {
      test(`under workerd at ${date}`, async () => {
        const args = [join(ROOT, 'tests/runtimes/in-workerd.js'), join(project.folder, 'edge'), date, project.modelUrl];
        assert.deepEqual(JSON.parse(await run(project.folder, NEWEST_NODE, args)), new Array(4).fill(project.expected));
      });
    }
  });
});
