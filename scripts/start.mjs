// `npm start`: the embedded engine over a demo cluster, with no root and no Kubernetes. Arguments go to the agent.
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { BIN, build, install, ROOT } from './setup.mjs';

install();
build();

// As variables, these give way to any flag that is passed, and to the user's own variables.
const defaults = {
  NEARDNS_NO_HOST_SETUP: 'true',
  NEARDNS_CLUSTER_LISTEN: '127.0.0.1:1053',
  NEARDNS_NODE_LISTEN: 'none',
  NEARDNS_METRICS_LISTEN: '127.0.0.1:9253',
  NEARDNS_RECORDS: join(ROOT, 'scripts/demo/cluster.yaml'),
};
for (const [name, value] of Object.entries(defaults)) process.env[name] ||= value;

/** Says which demo is in the way, if any. Agents can share a port, so a second one would take half of the queries. */
function runningDemo() {
  if (process.argv.some((arg) => arg.startsWith('--cluster-listen'))) return undefined;
  const { stdout } = spawnSync(process.execPath, [BIN, 'status', '--json'], { encoding: 'utf8' });
  /** @type {{ pid?: number, listeners?: { address: string }[], error?: { code: string } }} */
  const { pid, listeners = [], error } = JSON.parse(stdout || '{}');
  if (error?.code === 'frozen')
    return 'but does not answer.\nIf you suspended it with Ctrl-Z, run "fg" in its terminal.';
  const listener = listeners.find(({ address }) => address === process.env.NEARDNS_CLUSTER_LISTEN);
  return listener && `as process ${pid} on ${listener.address}.\nUse that one, or stop it with Ctrl-C in its terminal.`;
}

const running = runningDemo();
if (running) {
  console.error(`The demo is already running, ${running}`);
  process.exit(1);
}

const dig = 'dig @127.0.0.1 -p 1053 +short';
console.log(`
Serving the demo cluster in scripts/demo/cluster.yaml. Edit that file, and the
answers follow. In another terminal, ask for a Service, a headless Service, a
StatefulSet's pod, its port, an ExternalName and an address:

  ${dig} hello.demo.svc.cluster.local
  ${dig} hello-headless.demo.svc.cluster.local
  ${dig} web-0.web.demo.svc.cluster.local
  ${dig} _http._tcp.web.demo.svc.cluster.local SRV
  ${dig} registry.demo.svc.cluster.local CNAME
  ${dig} -x 10.102.84.146
  dist/bin/neardns.cjs explain hello --namespace demo

Ctrl-C stops it.
`);
// These long lines of the log are for commands that read it through Kubernetes. Here they would bury the instructions.
const write = process.stdout.write.bind(process.stdout);
process.stdout.write = (text, ...rest) =>
  Reflect.apply(write, undefined, [String(text).replace(/^\{.*"log":"(status|history)".*\n/gm, ''), ...rest]);
process.argv.splice(1, 1, BIN, 'agent');
await import(pathToFileURL(BIN).href);
