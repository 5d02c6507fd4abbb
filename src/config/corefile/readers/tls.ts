import type { TlsFiles } from '../../model.js';
import type { Directive } from '../directive.js';

/** Reads `tls`, `tls CA`, `tls CERT KEY` or `tls CERT KEY CA`. */
export function readTlsFiles(option: Directive): TlsFiles {
  const paths = Array.from({ length: Math.min(option.remaining, 3) }, () => option.path('a file'));
  for (const path of paths) option.requireFile(path);
  return paths.length === 1 ? { ca: paths[0] } : { cert: paths[0], key: paths[1], ca: paths[2] };
}
