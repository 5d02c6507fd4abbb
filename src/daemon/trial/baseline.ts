import { OperatorError } from '../../base/errors.js';
import { Files } from '../../config/files.js';
import type { Config } from '../../config/model.js';
import { realSources, replayedSources, type SourceItem, type Sources, withCopies } from '../../config/sources.js';
import { hasOwnServers } from '../../plan/changes.js';
import { compile } from '../../plan/compile.js';
import type { Plan } from '../../plan/plan.js';
import type { Settings } from '../../plan/settings.js';
import { readFacts } from '../facts.js';
import { placeholderPlan } from '../placeholder.js';
import type { Baseline } from './trial.js';

export const baselineOf = (plan: Plan): Baseline => ({ plan, isStandIn: plan.config.mode !== 'Required' });

async function compiled(
  config: Config | undefined,
  settings: Settings,
  sources: Sources,
): Promise<Baseline | undefined> {
  try {
    return config && baselineOf(await compile(config, settings, await readFacts(config, settings, new Files(sources))));
  } catch (error) {
    if (error instanceof OperatorError) return undefined;
    throw error;
  }
}

/** The plan of a configuration's files, if they give one. */
export async function baselineOfFiles(settings: Settings): Promise<Baseline | undefined> {
  return compiled((await settings.origin.load(realSources)).config, settings, realSources);
}

/** What a server that is starting would serve if it refused this plan. With nothing to serve instead, nothing is tried. */
export async function baselineAtStart(
  plan: Plan,
  lastGood: readonly SourceItem[],
  settings: Settings,
): Promise<Baseline | undefined> {
  const saved = lastGood.length > 0 ? await settings.origin.load(replayedSources(lastGood, realSources)) : undefined;
  const baseline = await compiled(saved?.config, settings, withCopies(lastGood, realSources));
  if (baseline || !hasOwnServers(plan)) return baseline;
  if (settings.host) return baselineOf(await placeholderPlan(settings));
  if (settings.follow.agentConfig === undefined) return undefined;
  return baselineOfFiles({ ...settings, follow: { ...settings.follow, withoutAgentRoot: true } });
}
