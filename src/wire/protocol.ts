export const HEADER_BYTES = 12;
/** Type and class, after a question's name. */
export const QUESTION_TAIL_BYTES = 4;
/** Type, class, TTL and data length, after a record's name. */
export const RECORD_FIELDS_BYTES = 10;
export const MAX_NAME_BYTES = 255;
export const MAX_LABEL_BYTES = 63;
export const MAX_MESSAGE_BYTES = 65535;
export const MIN_UDP_BYTES = 512;
export const MAX_UDP_BYTES = 4096;
/** The size we advertise: it avoids fragmentation on nearly every path (DNS flag day 2020). */
export const OWN_UDP_BYTES = 1232;
export const CLASS_IN = 1;

export const Flag = {
  QR: 0x8000,
  OPCODE: 0x7800,
  AA: 0x400,
  TC: 0x200,
  RD: 0x100,
  RA: 0x80,
  AD: 0x20,
  CD: 0x10,
} as const;
export const RCODE_MASK = 0xf;
export const DNSSEC_OK = 0x8000;

export const Rcode = {
  NOERROR: 0,
  FORMERR: 1,
  SERVFAIL: 2,
  NXDOMAIN: 3,
  NOTIMP: 4,
  REFUSED: 5,
  YXDOMAIN: 6,
  YXRRSET: 7,
  NXRRSET: 8,
  NOTAUTH: 9,
  NOTZONE: 10,
  DSOTYPENI: 11,
  BADVERS: 16,
} as const;

export const Type = {
  A: 1,
  NS: 2,
  CNAME: 5,
  SOA: 6,
  NULL: 10,
  PTR: 12,
  HINFO: 13,
  MX: 15,
  TXT: 16,
  AAAA: 28,
  LOC: 29,
  SRV: 33,
  NAPTR: 35,
  DNAME: 39,
  OPT: 41,
  DS: 43,
  SSHFP: 44,
  RRSIG: 46,
  NSEC: 47,
  DNSKEY: 48,
  NSEC3: 50,
  TLSA: 52,
  SVCB: 64,
  HTTPS: 65,
  SPF: 99,
  TSIG: 250,
  IXFR: 251,
  AXFR: 252,
  ANY: 255,
  URI: 256,
  CAA: 257,
} as const;

export const Class = { IN: CLASS_IN, CH: 3, HS: 4, NONE: 254, ANY: 255 } as const;

/** EDNS option codes. STAMPS is ours, from the range for local use (RFC 6891 section 9). */
export const Option = { NSID: 3, EXTENDED_ERROR: 15, STAMPS: 65053 } as const;

export interface Mnemonics {
  readonly names: readonly string[];
  name(value: number): string;
  /** Any letter case; also the generic form of RFC 3597, such as `TYPE65`. */
  parse(text: string): number | undefined;
}

function mnemonics(table: Record<string, number>, genericPrefix: string): Mnemonics {
  const byName = new Map(Object.entries(table));
  const byValue = new Map([...byName].map(([name, value]) => [value, name]));
  const generic = new RegExp(`^${genericPrefix}(\\d{1,5})$`);
  return {
    names: [...byName.keys()],
    name: (value) => byValue.get(value) ?? `${genericPrefix}${value}`,
    parse(text) {
      const value = byName.get(text.toUpperCase()) ?? Number(generic.exec(text.toUpperCase())?.[1]);
      return value <= 0xffff ? value : undefined;
    },
  };
}

export const types = mnemonics(Type, 'TYPE');
export const classes = mnemonics(Class, 'CLASS');
export const rcodes = mnemonics(Rcode, 'RCODE');

/** Whether a reply says something about the name, as opposed to reporting a failure. */
export function isConclusive(rcode: number): boolean {
  return rcode === Rcode.NOERROR || rcode === Rcode.NXDOMAIN;
}
