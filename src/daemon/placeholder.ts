import { loadBuiltInAgentConfig } from '../config/load.js';
import type { Config, Mode } from '../config/model.js';
import { compile } from '../plan/compile.js';
import type { Plan } from '../plan/plan.js';
import type { Settings } from '../plan/settings.js';
import { readFacts } from './facts.js';

// An agent that has no configuration yet uses the built-in one, only to learn where its listeners should fail open to.

export async function placeholderConfig({ clusterDomain }: Settings, mode: Mode = 'Disabled'): Promise<Config> {
  const { config } = await loadBuiltInAgentConfig(clusterDomain);
  if (!config) throw new Error('the built-in configuration is refused');
  return { ...config, mode };
}

export async function placeholderPlan(settings: Settings): Promise<Plan> {
  const config = await placeholderConfig(settings);
  return compile(config, settings, await readFacts(config, settings));
}
