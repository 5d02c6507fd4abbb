import { memoryLimit, restrainHeap } from '../app/memory.js';
import type { Settings } from '../app/settings.js';

/** The heap is restrained first, since loading the server's code would already grow it. */
export async function startServer(settings: Settings): Promise<number> {
  restrainHeap(memoryLimit());
  await (await import('../app/serve.js')).serve(settings);
  return 0;
}
