// Gives each memory a shadow, and each instance of a sanitized module its part of that.
import { ArrayStruct, CONSTANTS_END } from '../../generated/bridge.js';
import { Arena } from '../../js/wasm/arena.js';
import { ARRAY_OF } from '../../js/wasm/instance.js';
import { withRegions } from './cli-regions.js';
import { Shadow } from './shadow.js';

const NULL_PAGE_BYTES = 1024;
const shadows = new WeakMap();

/** Of a memory's buffer. At first, kernels may touch only the modules' constants. */
export function shadowOf(buffer) {
  if (!shadows.has(buffer)) {
    const shadow = new Shadow(buffer);
    shadow.forbid(0, NULL_PAGE_BYTES);
    shadow.forbid(CONSTANTS_END, buffer.byteLength - CONSTANTS_END);
    shadows.set(buffer, shadow);
  }
  return shadows.get(buffer);
}

/** The host copies on a kernel's behalf, so its addresses are checked too. */
function checkedHost(host, shadow) {
  const view = new DataView(shadow.bytes.buffer);
  const checked = (copy, action) => (array, first, count, address) => {
    const field = (name) => view.getUint32((array >>> 0) + ArrayStruct[name], true);
    if ((first >>> 0) + count > field('length')) {
      throw new WebAssembly.RuntimeError("AddressSanitizer: a copy passes the end of the host's array");
    }
    shadow.check(action, address >>> 0, count * ARRAY_OF[field('type')].BYTES_PER_ELEMENT);
    return copy(array, first, count, address);
  };
  function pick(array, places, count, address) {
    const length = view.getUint32((array >>> 0) + ArrayStruct.length, true);
    shadow.check('read', places >>> 0, 4 * count);
    if (new Uint32Array(view.buffer, places >>> 0, count).some((place) => place >= length)) {
      throw new WebAssembly.RuntimeError("AddressSanitizer: a pick passes the end of the host's array");
    }
    shadow.check('write', address >>> 0, count * ARRAY_OF[view.getUint32(array >>> 0, true)].BYTES_PER_ELEMENT);
    return host.pick(array, places, count, address);
  }
  return { ...host, pick, read: checked(host.read, 'write'), write: checked(host.write, 'read') };
}

/** The module that an arena is instantiating. */
let current;
const { instanceOf } = Arena.prototype;
Arena.prototype.instanceOf = function (module) {
  current = module;
  return instanceOf.call(this, module);
};

function instantiate(Instance, module, { env, host, ...others }) {
  const shadow = shadowOf(env.memory.buffer);
  const imports = { ...others, env: { ...env, ...shadow.imports() }, host: checkedHost(host, shadow) };
  const { exports } = new Instance(module, imports);
  const { stackBytes, scratchBytes } = current;
  let isNew = true;
  /** The host does this at first, and after an error, whose frames have left their red zones behind. */
  function placeStack(top) {
    shadow.allow(top - stackBytes, scratchBytes);
    exports._emscripten_stack_restore(top);
    // Nothing may rely on what the stack or the job holds.
    if (isNew) shadow.bytes.fill(0xff, top - stackBytes, top - stackBytes + scratchBytes);
    if (isNew) exports._initialize();
    isNew = false;
  }
  return { exports: { ...exports, ...withRegions(exports, shadow), _emscripten_stack_restore: placeStack } };
}

WebAssembly.Instance = new Proxy(WebAssembly.Instance, {
  construct(Instance, [module, imports]) {
    const isSanitized = WebAssembly.Module.imports(module).some(({ name }) => name === '__asan_init');
    return isSanitized ? instantiate(Instance, module, imports) : new Instance(module, imports);
  },
});
