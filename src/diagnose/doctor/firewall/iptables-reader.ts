import { inNetwork } from '../../../base/address.js';
import type { IptablesListing } from '../../../host/iptables/iptables.js';
import { type Chain, negate, onListenerSide, onPorts, onStates, type Rule, type Test } from './firewall-model.js';

function testOf(flag: string, value: string): Test | undefined {
  const ports = (): number[][] => value.split(',').map((range) => range.split(':').map(Number));
  switch (flag) {
    case '-m':
    case '--comment':
      return undefined;
    case '-s':
    case '-d':
      return onListenerSide(flag === '-s' ? 'source' : 'destination', ({ address }) => inNetwork(address, value));
    case '-p':
      return ({ protocol }) => (protocol === value ? 'yes' : 'no');
    case '--sport':
    case '--sports':
      return onPorts('source', ports());
    case '--dport':
    case '--dports':
      return onPorts('destination', ports());
    case '--ctstate':
    case '--state':
      return onStates(value.toLowerCase().split(','));
    default:
      return () => ((flag === '-i' || flag === '-o') && value === 'lo' ? 'no' : 'unknown');
  }
}

const VERDICTS = new Map<string, Rule['verdict']>([
  ['ACCEPT', 'accept'],
  ['DROP', 'drop'],
  ['REJECT', 'drop'],
  ['RETURN', 'return'],
]);

function readRule(words: readonly string[]): Rule {
  const text = `-A ${words.join(' ')}`;
  const tests: Test[] = [];
  for (let index = 1; index < words.length; index++) {
    const [flag, value = ''] = words.slice(index);
    if (flag === '-j' || flag === '-g')
      return { text, tests, verdict: VERDICTS.get(value) ?? { chain: value, comesBack: flag === '-j' } };
    const test = flag.startsWith('-') ? testOf(flag, value) : undefined;
    if (test) tests.push(words[index - 1] === '!' ? (packet) => negate(test(packet)) : test);
    if (flag === '--comment') index++;
  }
  return { text, tests, verdict: undefined };
}

function emptyChain(program: string, name: string, policy?: string): Chain {
  return {
    title: `${program}, chain ${name}`,
    hook: policy && name.toLowerCase(),
    dropsByPolicy: policy === 'DROP',
    rules: [],
    accepting: ({ listener, protocol, isReply }) => {
      const side = isReply ? 's' : 'd';
      const match = [`-${side}`, listener.address, '-p', protocol, `--${side}port`, `${listener.port}`];
      return [program, '-I', name, ...match, '-j', 'ACCEPT'];
    },
  };
}

export function readIptablesChains({ program, policies, rules }: IptablesListing): Map<string, Chain> {
  const chains = new Map<string, Chain>();
  for (const [, name, policy] of policies.map((line) => line.split(' ')))
    chains.set(name, emptyChain(program, name, policy));
  for (const words of rules) {
    const chain = chains.get(words[0]) ?? emptyChain(program, words[0]);
    chains.set(words[0], chain);
    chain.rules.push(readRule(words));
  }
  return chains;
}
