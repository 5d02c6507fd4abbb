import { dirname } from 'node:path';
import { pod } from '../../scripts/lab/objects.js';
import { agentPod, nodeObject, runHere, startSimulatedFleet } from '../../scripts/lab/simulated-fleet.js';
import { BIN } from '../../scripts/setup.mjs';
import { startAgent } from './servers.js';

/** A pod of the Deployment that its name starts with. */
export function clientPod(id, address, nodeName, spec = {}) {
  const object = pod(id, address, { labels: { 'pod-template-hash': '5d8f' }, spec: { nodeName, ...spec } });
  const owner = { kind: 'ReplicaSet', name: `${object.metadata.name.split('-')[0]}-5d8f`, controller: true };
  return { ...object, metadata: { ...object.metadata, ownerReferences: [owner] } };
}

/**
 * Real agents on loopback, each as a node behind an imitated API server. `bins` maps a node's name to its executable.
 * The test plays kubelet: `deliver` puts the ConfigMap's content into a node's file.
 */
export async function loopbackFleet(lab, bins, args, config) {
  const configMap = {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { namespace: 'dns', name: 'settings' },
    data: { 'config.json': JSON.stringify(config) },
  };
  const api = await startSimulatedFleet(lab, [configMap]);
  const nodes = {};
  const started = Object.entries(bins).map(async ([name, bin]) => {
    const file = lab.file(`${lab.directory()}/config.json`, configMap.data['config.json']);
    const object = agentPod(name, 'dns');
    object.spec.containers[0].volumeMounts = [{ name: 'config', mountPath: dirname(file) }];
    object.spec.volumes = [{ name: 'config', configMap: { name: 'settings' } }];
    api.objects.push(object, nodeObject(name));
    nodes[name] = Object.assign(await startAgent(lab, ['--config', file, ...args], { bin }), { file, bin });
  });
  await Promise.all(started);
  const commands = [];
  api.exec = (session) => {
    const node = nodes[session.pod.replace('agent-', '')];
    if (node) commands.push(runHere(lab, session, node.stateDir, node.bin));
    else session.fail(`exec: "${session.command[0]}": executable file not found in $PATH`);
  };
  api.log = (pod) => nodes[pod.replace('agent-', '')]?.stdout ?? '';
  const env = { KUBECONFIG: api.kubeconfig, NEARDNS_REQUEST_TIMEOUT: '2m' };
  const neardns = (...command) => lab.neardns(command, { env });
  return {
    api,
    nodes,
    env,
    /** Every process that was started in an agent's container. */
    commands,
    neardns,
    json: async (...command) => JSON.parse((await neardns(...command, '--json')).stdout),
    start: (...command) => lab.start([process.execPath, BIN, ...command], { env }),
    setConfig(next) {
      configMap.data['config.json'] = JSON.stringify(next);
    },
    deliver: (name) => lab.file(nodes[name].file, configMap.data['config.json']),
  };
}
