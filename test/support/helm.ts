import { join } from 'node:path';
import { loadAll } from 'js-yaml';
import { expect } from 'vitest';
import { repoPath } from './fixtures.js';

export const CHART = repoPath('manifests/chart');

/** By kind and name, with the agent's configuration parsed. */
export function objectsOf(yaml) {
  const objects = loadAll(yaml).filter(Boolean);
  for (const { data } of objects) {
    if (data?.['localdnsconfig.json']) data['localdnsconfig.json'] = JSON.parse(data['localdnsconfig.json']);
  }
  return Object.fromEntries(objects.map((object) => [`${object.kind} ${object.metadata.name}`, object]));
}

/** The ways to run Helm in a lab without a cluster. */
export function helmIn(lab) {
  const valuesFile = (values) => ['--values', lab.file(join(lab.directory(), 'values.json'), values)];
  const helm = (...args) => lab.attempt(['helm', ...args], { env: { HOME: lab.root } });
  const template = (values, ...args) => helm('template', 'neardns', CHART, ...valuesFile(values), ...args);
  async function render(values, ...args) {
    const { status, stdout, stderr } = await template(values, ...args);
    expect(status, stderr).toBe(0);
    return objectsOf(stdout);
  }
  return { valuesFile, helm, template, render };
}

/** Runs the agent's dry run with a container's variables, which it expands in order, as kubelet does. */
export function dryRunOf(lab, { env }, config, services = {}) {
  const variables = { ...services };
  for (const { name, value } of env)
    variables[name] = value.replace(/\$\((\w+)\)/g, (reference, variable) => variables[variable] ?? reference);
  const flags = [
    '--config',
    lab.file(`${lab.directory()}/config.json`, config),
    '--upstream',
    '192.0.2.53,2001:db8::53',
  ];
  return lab.neardns(['agent', '--dry-run', ...flags], { env: variables });
}
