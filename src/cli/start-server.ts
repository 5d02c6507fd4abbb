import type { Settings } from '../app/settings.js';

/** The server's code is loaded only now, so that a dry run or `-help` does without it. */
export async function startServer(settings: Settings): Promise<number> {
  await (await import('../app/serve.js')).serve(settings);
  return 0;
}
