import { describe, expect, test } from 'vitest';
import { renderRuleset } from '../../src/host/table/rules/ruleset.js';
import { fixture } from '../support/fixtures.js';
import { at, World } from '../support/world.js';

// Each plan's whole ruleset is checked in, so that every change to the rules is a diff. After a change that you
// meant, run `npm test -- unit ruleset -u` and read the diff.

const all = (...addresses) => addresses.flatMap(at);
const PLANS = {
  default: {},
  takeover: { clusterListen: all('169.254.10.11', '10.96.0.10') },
  'dual-stack': {
    nodeListen: all('169.254.10.10', 'fd00:169:254::10'),
    clusterListen: all('169.254.10.11', 'fd00:169:254::11'),
    clusterDns: all('10.96.0.53', 'fd00:96::53'),
    upstream: all('192.0.2.53', '2001:db8::53'),
  },
};

/** Returns what the built-in configuration asks of the host, with cluster DNS at 10.96.0.53 and kube-dns beside it. */
async function rulesOf(flags, config) {
  const world = new World({
    flags: {
      noHostSetup: false,
      nodeListen: undefined,
      clusterListen: undefined,
      clusterDns: at('10.96.0.53'),
      upstream: all('192.0.2.53', '192.0.2.54'),
      ...flags,
    },
  });
  world.settings = { ...world.settings, kubeDns: ['10.96.0.10'] };
  // The imitated network finds nothing, so cluster DNS is the addresses that were given.
  world.clusterDnsLookup = { ask: async () => new Error('no reply'), savedPath: '/nonexistent/cluster-dns.jsonl' };
  await world.configure(config);
  const rules = world.host.history.at(-1).map((rule) => ({ ...rule, agent: 'agent' }));
  return { rules, script: renderRuleset(rules, world.settings.host) };
}

function chainOf(script, name) {
  return script.split(`chain ${name} {\n`)[1].split('\n  }')[0].trim().split(/\n +/);
}

describe.each(Object.entries(PLANS))('the %s plan', (name, flags) => {
  test('has the ruleset that is checked in', async () => {
    await expect((await rulesOf(flags)).script).toMatchFileSnapshot(fixture(`rulesets/${name}.nft`));
  });

  test('diverts to a fallback whatever no agent takes, on every listener', async () => {
    const { rules, script } = await rulesOf(flags);
    expect(rules.length).toBeGreaterThan(1);
    for (const [index, { listener, fallbacks }] of rules.entries()) {
      for (const chain of ['from_pod', 'from_host', 'resume'])
        expect(chainOf(script, `${chain}_${index}`).at(-1)).toBe(`goto divert_${index}`);
      const divert = chainOf(script, `divert_${index}`).join('\n');
      // The kube-dns address goes back to kube-proxy as it is.
      if (fallbacks[0].address === listener.address) expect(divert).toMatch(/^[^\n]* ct zone set 0 accept$/);
      else for (const { address } of fallbacks) expect(divert).toContain(`daddr set ${address} jump try_`);
    }
  });
});

describe('filters', () => {
  const FLAGS = { ...PLANS.takeover, cniCache: '/nonexistent' };
  const SANDBOXES = { name: 'sandboxes', namespaces: ['sandbox-*'], allow: [] };
  const MALWARE = { name: 'malware', deny: ['evil.example'] };
  const scriptOf = async (filters) => (await rulesOf(FLAGS, { mode: 'Required', filters })).script;

  test('that are enforced have the ruleset that is checked in', async () => {
    await expect(await scriptOf([MALWARE, SANDBOXES])).toMatchFileSnapshot(fixture('rulesets/filters.nft'));
  });

  test.each([{ action: 'Audit' }, { failOpen: true }])('with %j change no rule', async (lenient) => {
    expect(await scriptOf([MALWARE, SANDBOXES].map((filter) => ({ ...filter, ...lenient })))).toBe(await scriptOf([]));
  });
});

test.each([
  [['127.0.0.53', '192.0.2.53'], ['192.0.2.53']],
  [['2001:db8::53', '192.0.2.53'], ['192.0.2.53']],
  [['127.0.0.1'], []],
])('of the upstreams %j, the kernel falls back only on those that a pod can reach', async (upstreams, expected) => {
  const { rules } = await rulesOf({ upstream: all(...upstreams) });
  const { fallbacks, obstacle } = rules.find(({ listener }) => listener.address === '169.254.10.10');
  expect([fallbacks.map(({ address }) => address), obstacle !== undefined]).toEqual([expected, expected.length === 0]);
});
