export const HEADER_BYTES = 12;
/** A question has its type and class after its name. */
export const QUESTION_TAIL_BYTES = 4;
/** A record has its type, class, TTL and data length after its name. */
export const RECORD_FIELDS_BYTES = 10;
export const MAX_NAME_BYTES = 255;
export const MAX_LABEL_BYTES = 63;
export const MAX_MESSAGE_BYTES = 65535;
export const MIN_UDP_BYTES = 512;
/** The most that a datagram can carry over IPv4. */
export const MAX_UDP_BYTES = 65507;
/** The size that RFC 6891 suggests as a start. Few servers send larger datagrams. */
export const LARGE_UDP_BYTES = 4096;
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

export interface FlagEdit {
  readonly set: number;
  readonly clear: number;
}

export const NO_FLAG_EDIT: FlagEdit = { set: 0, clear: 0 };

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

/** No code here tells these types apart, but a Corefile may name them, and the logs do. */
// biome-ignore format: A table is easier to scan than fifty lines.
const OTHER_TYPES = {
  MD: 3, MF: 4, MB: 7, MG: 8, MR: 9, MINFO: 14, RP: 17, AFSDB: 18, X25: 19, ISDN: 20, RT: 21, 'NSAP-PTR': 23, SIG: 24,
  KEY: 25, PX: 26, GPOS: 27, NXT: 30, EID: 31, NIMLOC: 32, ATMA: 34, KX: 36, CERT: 37, APL: 42, IPSECKEY: 45, DHCID: 49,
  NSEC3PARAM: 51, SMIMEA: 53, HIP: 55, NINFO: 56, RKEY: 57, TALINK: 58, CDS: 59, CDNSKEY: 60, OPENPGPKEY: 61, CSYNC: 62,
  ZONEMD: 63, UINFO: 100, UID: 101, GID: 102, UNSPEC: 103, NID: 104, L32: 105, L64: 106, LP: 107, EUI48: 108, EUI64: 109,
  NXNAME: 128, TKEY: 249, MAILB: 253, MAILA: 254, AVC: 258, AMTRELAY: 260, RESINFO: 261, TA: 32768, DLV: 32769,
};

export const Class = { IN: CLASS_IN, CH: 3, HS: 4, NONE: 254, ANY: 255 } as const;

/** EDNS option codes. STAMPS is ours, from the range for local use (RFC 6891 section 9). */
export const Option = { NSID: 3, EXTENDED_ERROR: 15, STAMPS: 65053 } as const;

export interface Mnemonics {
  readonly names: readonly string[];
  name(value: number): string;
  /** Any letter case; also the generic form of RFC 3597, such as `TYPE65`. */
  parse(text: string): number | undefined;
}

/** @param rare These are read and written, but not suggested. */
function mnemonics(table: Record<string, number>, genericPrefix: string, rare: Record<string, number> = {}): Mnemonics {
  const byName = new Map(Object.entries({ ...table, ...rare }));
  const byValue = new Map([...byName].map(([name, value]) => [value, name]));
  const generic = new RegExp(`^${genericPrefix}(\\d{1,5})$`);
  return {
    names: Object.keys(table),
    name: (value) => byValue.get(value) ?? `${genericPrefix}${value}`,
    parse(text) {
      const value = byName.get(text.toUpperCase()) ?? Number(generic.exec(text.toUpperCase())?.[1]);
      return value <= 0xffff ? value : undefined;
    },
  };
}

export const types = mnemonics(Type, 'TYPE', OTHER_TYPES);
export const classes = mnemonics(Class, 'CLASS');
export const rcodes = mnemonics(Rcode, 'RCODE');

/** Whether a reply says something about the name, as opposed to reporting a failure. */
export function isConclusive(rcode: number): boolean {
  return rcode === Rcode.NOERROR || rcode === Rcode.NXDOMAIN;
}

/** A TTL with its top bit set counts as zero (RFC 2181, section 8). */
export const MAX_TTL = 0x7fffffff;
