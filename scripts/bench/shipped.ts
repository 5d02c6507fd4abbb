// The settings that the image and the manifests give the agent, so that the benchmark cannot drift from them.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../setup.mjs';

function setting(file: string, pattern: RegExp): string {
  const value = pattern.exec(readFileSync(join(ROOT, file), 'utf8'))?.[1];
  if (value === undefined) throw new Error(`${file} has no line that matches ${pattern}`);
  return value;
}

const AGENT = 'manifests/base/agent/agent.yaml';

export const SHIPPED = {
  nodeOptions: setting('Dockerfile', /^ARG IMAGE_NODE_OPTIONS="(.+)"$/m),
  millicores: Number(setting(AGENT, /requests: \{cpu: (\d+)m/)),
  requestMib: Number(setting(AGENT, /requests: \{.*memory: (\d+)Mi/)),
  limitMib: Number(setting(AGENT, /limits: \{memory: (\d+)Mi/)),
};
