import { acl } from './acl.js';
import { any } from './any.js';
import { autopath } from './autopath.js';
import { cache } from './cache/descriptor.js';
import { cancel } from './cancel.js';
import type { AnyStage } from './descriptor.js';
import { dns64 } from './dns64.js';
import { emptyBlock } from './empty-block.js';
import { file } from './file/descriptor.js';
import { forward } from './forward/descriptor.js';
import { header } from './header.js';
import { hosts } from './hosts/descriptor.js';
import { k8sExternal } from './k8s-external.js';
import { kubernetes } from './kubernetes/descriptor.js';
import { local } from './local.js';
import { localDenial } from './local-denial.js';
import { minimal } from './minimal.js';
import { rewrite } from './rewrite.js';
import { passOn } from './stage.js';
import { template } from './template.js';
import { whoami } from './whoami.js';

/** The router applies these settings. They keep their places in the list because saved caches are named after it. */
function placeOf(name: 'chaos' | 'metadata' | 'timeouts'): AnyStage {
  return { name, plan: (zone) => (zone[name] ? [{}] : []), mayAnswerIn: () => false, build: () => passOn };
}

/** Every stage, in the order of CoreDNS 1.14.7. A configuration switches stages on, and never reorders them. */
// biome-ignore format: Each stage keeps a line of its own.
export const STAGES: readonly AnyStage[] = [
  placeOf('metadata'),
  cancel,
  placeOf('timeouts'),
  local,
  dns64,
  any,
  placeOf('chaos'),
  rewrite,
  autopath,
  acl,
  cache,
  header,
  minimal,
  template,
  hosts,
  k8sExternal,
  kubernetes,
  file,
  localDenial,
  forward,
  whoami,
  emptyBlock,
];

export function stageNamed(name: string): AnyStage {
  const stage = STAGES.find((candidate) => candidate.name === name);
  if (!stage) throw new Error(`there is no stage named ${name}`);
  return stage;
}
