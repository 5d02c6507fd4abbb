/** Where the names lie in a record's data: `count` of them, after `offset` bytes. */
interface NameLayout {
  readonly offset: number;
  readonly count: number;
  /** Only the types of RFC 1035 may be sent compressed; the others must merely be understood (RFC 3597 section 4). */
  readonly compress: boolean;
  /** This many bytes follow the names, for types in which that number is fixed. */
  readonly tail?: number;
}

const oneName: NameLayout = { offset: 0, count: 1, compress: true, tail: 0 };
const preferenceAndName: NameLayout = { offset: 2, count: 1, compress: false, tail: 0 };

const NAME_LAYOUTS = new Map<number, NameLayout>([
  [2, oneName], // NS
  [3, oneName], // MD
  [4, oneName], // MF
  [5, oneName], // CNAME
  [6, { offset: 0, count: 2, compress: true, tail: 20 }], // SOA
  [7, oneName], // MB
  [8, oneName], // MG
  [9, oneName], // MR
  [12, oneName], // PTR
  [14, { offset: 0, count: 2, compress: true, tail: 0 }], // MINFO
  [15, { offset: 2, count: 1, compress: true, tail: 0 }], // MX
  [17, { offset: 0, count: 2, compress: false, tail: 0 }], // RP
  [18, preferenceAndName], // AFSDB
  [21, preferenceAndName], // RT
  [24, { offset: 18, count: 1, compress: false }], // SIG
  [26, { offset: 2, count: 2, compress: false, tail: 0 }], // PX
  [30, { offset: 0, count: 1, compress: false }], // NXT
  [33, { offset: 6, count: 1, compress: false, tail: 0 }], // SRV
  [36, preferenceAndName], // KX
  [39, { offset: 0, count: 1, compress: false, tail: 0 }], // DNAME
]);

const NAPTR = 35;

/** The layout of the record data at `start`. NAPTR's name follows three strings, so its place varies. */
export function layoutOf(type: number, bytes: string, start: number): NameLayout | undefined {
  if (type !== NAPTR) return NAME_LAYOUTS.get(type);
  let offset = 4;
  for (let strings = 0; strings < 3; strings++) offset += 1 + (bytes.charCodeAt(start + offset) || 0);
  return { offset, count: 1, compress: false, tail: 0 };
}
