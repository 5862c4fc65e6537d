// AddressSanitizer's run-time side, for one memory.

/** Byte offsets of the fields of `struct __asan_global`, and its size. */
const GLOBAL = { start: 0, size: 4, sizeWithRedZone: 8, bytes: 32 };
/** The marks that compiled code gives to eight bytes of stack: 0 if all are usable, 1 to 7 if that many, or else none. */
const STACK_MARKS = [0, 1, 2, 3, 4, 5, 6, 7, 0xf1, 0xf2, 0xf3, 0xf5, 0xf8];

/** A bit for each byte of a memory, set if kernels must not touch it. */
export class Shadow {
  #bits;
  #words;

  constructor(buffer) {
    this.bytes = new Uint8Array(buffer);
    this.#bits = new Uint8Array(buffer.byteLength / 8 + 4);
    this.#words = new DataView(this.#bits.buffer);
  }

  forbid(start, size) {
    this.#set(start, start + size, 0xff);
  }

  allow(start, size) {
    this.#set(start, start + size, 0);
  }

  check(action, start, size) {
    for (let at = start, end = start + size; at < end; at += 24) {
      if (end <= this.bytes.length && this.#isAllowed(at, Math.min(end - at, 24))) continue;
      throw new WebAssembly.RuntimeError(`AddressSanitizer: ${action} of ${size} bytes at ${start} is out of bounds`);
    }
  }

  /** The functions that an instrumented module imports. */
  imports() {
    const { bytes } = this;
    const copy = (to, from, size) => {
      this.check('read', from >>> 0, size >>> 0);
      this.check('write', to >>> 0, size >>> 0);
      bytes.copyWithin(to >>> 0, from >>> 0, (from >>> 0) + (size >>> 0));
      return to;
    };
    const functions = {
      init() {},
      version_mismatch_check_v8() {},
      handle_no_return() {},
      unregister_globals() {},
      register_globals: (list, count) => this.#forbidRedZones(list, count),
      memcpy: copy,
      memmove: copy,
      memset: (to, byte, size) => {
        this.check('write', to >>> 0, size >>> 0);
        bytes.fill(byte, to >>> 0, (to >>> 0) + (size >>> 0));
        return to;
      },
    };
    for (const [name, action] of Object.entries({ load: 'read', store: 'write' })) {
      functions[`${name}N`] = (at, size) => this.check(action, at >>> 0, size);
      for (const size of [1, 2, 4, 8, 16]) functions[name + size] = (at) => this.check(action, at >>> 0, size);
    }
    // The compiler's own shadow also has a byte for every eight, from address 0.
    for (const mark of STACK_MARKS) {
      const bits = mark === 0 ? 0 : mark < 8 ? 0xff << mark : 0xff;
      functions[`set_shadow_${mark.toString(16).padStart(2, '0')}`] = (at, count) => {
        this.#bits.fill(bits, at, at + count);
      };
    }
    return Object.fromEntries(Object.entries(functions).map(([name, body]) => [`__asan_${name}`, body]));
  }

  #isAllowed(start, size) {
    return ((this.#words.getInt32(start >>> 3, true) >> (start & 7)) & ((1 << size) - 1)) === 0;
  }

  #set(start, end, bits) {
    const setOne = (at) => {
      this.#bits[at >>> 3] ^= (this.#bits[at >>> 3] ^ bits) & (1 << (at & 7));
    };
    while (start < end && start % 8) setOne(start++);
    while (start < end && end % 8) setOne(--end);
    if (start < end) this.#bits.fill(bits, start / 8, end / 8);
  }

  #forbidRedZones(list, count) {
    const view = new DataView(this.bytes.buffer, list);
    for (let i = 0; i < count; i++) {
      const field = (name) => view.getUint32(i * GLOBAL.bytes + GLOBAL[name], true);
      this.forbid(field('start') + field('size'), field('sizeWithRedZone') - field('size'));
    }
  }
}
