import { familyOf, type Network, parseNetwork } from '../../../base/address.js';
import type { Dns64Config } from '../../model.js';
import type { Directive, Draft } from '../directive.js';

const WELL_KNOWN_PREFIX: Network = { address: '64:ff9b::', bits: 96 };

function readPrefix(directive: Directive): Network {
  const parse = (text: string): Network | undefined => {
    const network = parseNetwork(text);
    const fits = network && familyOf(network.address) === 6 && network.bits % 8 === 0;
    return fits && network.bits >= 32 && network.bits <= 96 ? network : undefined;
  };
  const fix = 'write one such as 64:ff9b::/96, whose length is a multiple of 8 from 32 to 96';
  return directive.parsed('an IPv6 prefix', parse, fix) ?? WELL_KNOWN_PREFIX;
}

export function readDns64(directive: Directive): Dns64Config {
  const prefix = directive.remaining > 0 ? readPrefix(directive) : WELL_KNOWN_PREFIX;
  const config: Draft<Dns64Config> = { prefix, translateAll: false, allowIpv4: false };
  directive.options({
    prefix: (option) => Object.assign(config, { prefix: readPrefix(option) }),
    translate_all: () => Object.assign(config, { translateAll: true }),
    allow_ipv4: () => Object.assign(config, { allowIpv4: true }),
  });
  return config;
}
