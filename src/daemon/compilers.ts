import { setFlagsFromString } from 'node:v8';

/**
 * Has V8 optimise the path of a query at the rates that nodes have. Its defaults suit code that runs all the time, and
 * here each query meets cold processor caches, in which compact code counts most. The gains are in CPU for a miss at 100
 * a second. Call this after the start, whose code runs only once.
 */
export function compileSooner(): void {
  // Node 20 has none of these flags.
  if (Number.parseInt(process.versions.node, 10) < 22) return;
  // Maglev, the quick compiler, takes over within seconds. Against no Maglev, that saves 30%.
  setFlagsFromString('--invocation-count-for-maglev=30');
  setFlagsFromString('--minimum-invocations-after-ic-update=100');
  // It merges several layers of calls into one piece of code, which saves about 10%.
  setFlagsFromString('--max-maglev-inline-depth=4');
  setFlagsFromString('--max-maglev-inlined-bytecode-size-cumulative=3000');
  // Turbofan, the thorough one, follows within a minute and saves another 10%, for about 2 s of CPU once.
  // At a count of 200 it compiles too much that is cold.
  setFlagsFromString('--invocation-count-for-turbofan=700');
}
