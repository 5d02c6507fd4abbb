export const KIB = 1024;
export const MIB = 1024 * KIB;

const SIZE_UNITS = new Map([
  ['', 1],
  ['k', 1e3],
  ['m', 1e6],
  ['g', 1e9],
  ['ki', KIB],
  ['mi', MIB],
  ['gi', KIB * MIB],
]);

/** Reads a Kubernetes quantity, such as `32Mi`, as bytes. */
export function parseSize(text: string): number | undefined {
  const match = /^(\d+(?:\.\d+)?)\s*([kmg]i?)?b?$/.exec(text.trim().toLowerCase());
  return match ? Math.round(Number(match[1]) * (SIZE_UNITS.get(match[2] ?? '') ?? 1)) : undefined;
}

const DURATION_UNITS: Record<string, number> = { ns: 1e-6, us: 1e-3, µs: 1e-3, ms: 1, s: 1e3, m: 6e4, h: 36e5 };
const DURATION_PART = /(\d{1,19}(?:\.\d{0,9})?|\.\d{1,9})(ns|us|\u00b5s|ms|s|m|h)/g;

/** Reads a Go duration, such as `1h30m`, as milliseconds. */
export function parseDuration(text: string): number | undefined {
  if (text === '0') return 0;
  let total = 0;
  const rest = text.replace(DURATION_PART, (_, amount: string, unit: string) => {
    total += Number(amount) * DURATION_UNITS[unit];
    return '';
  });
  return text !== '' && rest === '' ? total : undefined;
}

/** Reads decimal digits as a whole number from `min` to `max`. */
export function parseWhole(text: string, min: number, max: number): number | undefined {
  const value = /^\d+$/.test(text) ? Number(text) : Number.NaN;
  return value >= min && value <= max ? value : undefined;
}
