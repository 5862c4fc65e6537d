import { execFileSync } from 'node:child_process';
import { ROOT } from '../support/needs.js';

export const NODE = [process.execPath, '--input-type=module'];

/** Runs `scenario(embag, tools, argument)` in a new process of Node or Bun, and returns its result. */
export function isolated(scenario, argument, [program, ...flags] = NODE) {
  const script = `
    const made = { count: 0, refuse: false };
    WebAssembly.Memory = new Proxy(WebAssembly.Memory, {
      construct(Memory, args) {
        if (made.refuse) throw new RangeError('could not allocate memory');
        if (args[0].initial > 0) made.count++;
        return new Memory(...args);
      },
    });
    const embag = await import('embag');
    embag.quantize([[1]]).dispose();
    const start = process.memoryUsage.rss();
    const tools = {
      made,
      growth: () => process.resourceUsage().maxRSS * 1024 - start,
      collect: async () => { for (let i = 0; i < 3; i++) { gc(); await new Promise((done) => setTimeout(done, 5)); } },
    };
    console.log(JSON.stringify(await (${scenario})(embag, tools, ${JSON.stringify(argument)})));`;
  return JSON.parse(execFileSync(program, ['--expose-gc', ...flags, '-e', script], { cwd: ROOT }));
}

/** The bytes by which one of habits.js grows a new process. */
export function growthOf(name, command) {
  return isolated(
    async (_, { collect }, name) => {
      const { HABITS } = await import('./tests/memory/habits.js');
      const { readFileSync, writeFileSync } = await import('node:fs');
      const { prepare, run, isAfterwards } = HABITS[name];
      const prepared = await prepare();
      await collect();
      const start = process.memoryUsage.rss();
      // Linux forgets the peak so far.
      if (process.platform === 'linux') writeFileSync('/proc/self/clear_refs', '5');
      globalThis.kept = await run(prepared, collect);
      const peak = process.platform === 'linux' && 1024 * /VmHWM:\s*(\d+)/.exec(readFileSync('/proc/self/status'))[1];
      return ((!isAfterwards && peak) || process.memoryUsage.rss()) - start;
    },
    name,
    command,
  );
}
