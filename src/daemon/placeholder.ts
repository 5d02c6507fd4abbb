import { sizeOf } from '../base/files.js';
import { Files } from '../config/files.js';
import { salvageFilters } from '../config/json/localdns.js';
import { loadBuiltInAgentConfig } from '../config/load.js';
import type { Config, Mode } from '../config/model.js';
import { compile } from '../plan/compile.js';
import { guardOf } from '../plan/filters.js';
import type { Guard, Plan } from '../plan/plan.js';
import type { Settings } from '../plan/settings.js';
import { readFacts } from './facts.js';

// An agent that has no configuration yet uses the built-in one, only to learn where its listeners should fail open to.

export async function placeholderConfig({ clusterDomain }: Settings, mode: Mode = 'Disabled'): Promise<Config> {
  const { config } = await loadBuiltInAgentConfig(clusterDomain);
  if (!config) throw new Error('the built-in configuration is refused');
  return { ...config, mode };
}

/** A file that is unread or refused must not open a way round its filters, so the kernel is given what can be read of them. */
export async function salvageGuard(settings: Settings): Promise<Guard | undefined> {
  const { file } = settings.origin;
  // A pipe may never open. Most files have no filters, and need not be parsed twice.
  const { text = '' } = file !== undefined && sizeOf(file) > 0 ? new Files().snapshot(file) : {};
  if (file === undefined || !/filters/i.test(text)) return undefined;
  const { filters, mode = 'Required' } = await salvageFilters(text, file);
  return mode === 'Required' ? guardOf(filters, settings) : undefined;
}

export async function placeholderPlan(settings: Settings): Promise<Plan> {
  const config = await placeholderConfig(settings);
  const plan = await compile(config, settings, await readFacts(config, settings));
  return { ...plan, guard: await salvageGuard(settings) };
}
