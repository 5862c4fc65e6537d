// What the heap must know of engines. Chromium allows about 125 live memories, and collects its garbage before it
// refuses one. Left alone, it lets gigabytes of forgotten memories pile up first. An empty memory takes a place among
// those 125, and nothing else.
//
// JavaScriptCore, in Safari and Bun, has eight fast memories, or three on a phone, and collects all of its garbage before
// it makes any other. It also takes a shared memory's maximum from the addresses that ArrayBuffers need.

/** Nothing shows those limits before they are met. Only this engine's errors have a `line`. */
export const isJavaScriptCore = 'line' in new Error();

const MOST_MEMORIES = 128;
const HEADROOM = 40;

/** Makes empty memories, and holds the last `held` of them meanwhile. @param {number} count @param {number} held */
function canMake(count, held) {
  const memories = [];
  try {
    for (let i = 0; i < count; i++) memories[i % held] = new WebAssembly.Memory({ initial: 0, maximum: 0 });
    return true;
  } catch {
    return false;
  }
}

/** Whether the engine has many more memories to give. */
export const hasHeadroom = () => canMake(HEADROOM, HEADROOM);

/** Has an engine that limits its memories collect the forgotten ones now. */
export const promptCollection = () => void canMake(MOST_MEMORIES, 1);

/** Old workerd has no FinalizationRegistry. There, only what is disposed of is reclaimed early. */
export const newRegistry = /** @template T @param {(held: T) => void} action */ (action) =>
  typeof FinalizationRegistry === 'function' ? new FinalizationRegistry(action) : undefined;
