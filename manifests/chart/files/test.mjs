// Resolves a Service through each address, as a pod would, and checks that it is an agent that answers there.
// Then it compares this node's agent with the cluster's own DNS.
import { spawnSync } from 'node:child_process';
import { Resolver } from 'node:dns/promises';
import { setTimeout as sleep } from 'node:timers/promises';

const { domain, addresses, ignored } = JSON.parse(process.argv[1]);
const service = `kubernetes.default.svc.${domain}`;

function failure(what) {
  process.exitCode = 1;
  return `${what}. Run "neardns doctor" in the agent's pod on this node`;
}

/** Only an agent knows this name. It puts its records in the additional section, so the answer has no data. */
async function isAgent(resolver) {
  // One query may take the fallback path, as during a rollout.
  for (let tries = 0; tries < 5; tries++) {
    if (await resolver.resolve4('health-check.localdns.local').catch(({ code }) => code === 'ENODATA')) return true;
    await sleep(1000);
  }
  return false;
}

// The mode may be a pool's, so the agent is asked for it. An agent that cannot say fails the checks below.
const { stdout } = spawnSync('neardns', ['status', '--json'], { encoding: 'utf8' });
const mode = JSON.parse(stdout || '{}').configuration?.mode ?? 'Required';

for (const address of addresses) {
  const resolver = new Resolver({ timeout: 2000, tries: 3 });
  resolver.setServers([address]);
  const found = await Promise.any([resolver.resolve4(service), resolver.resolve6(service)]).catch(({ errors }) =>
    failure(errors[0].code),
  );
  console.log(`${service} from ${address}: ${found}`);
  if (mode !== 'Required') continue;
  console.log((await isAgent(resolver)) ? `An agent answers on ${address}` : failure(`No agent answers on ${address}`));
}

if (mode === 'Required') {
  const flags = ignored.length > 0 ? ['--ignore', ignored.join(',')] : [];
  if (spawnSync('neardns', ['compare', ...flags], { stdio: 'inherit' }).status !== 0) process.exitCode = 1;
} else console.log(`In mode ${mode} the agent serves nothing, so there is nothing to compare`);
