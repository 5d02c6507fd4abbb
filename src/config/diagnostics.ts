import { printable } from '../base/text.js';

export interface SourcePosition {
  readonly file: string;
  readonly line: number;
}

export interface Diagnostic extends SourcePosition {
  /** Only an error refuses the file. A notice says how something was read. */
  readonly severity: 'error' | 'warning' | 'notice';
  readonly message: string;
  readonly fix?: string;
}

const MAX_PER_SEVERITY = 200;

/** Collects every fault of a file, so that the operator sees them all at once. */
export class Diagnostics {
  private readonly found = new Map<string, Diagnostic>();
  private readonly counts = { error: 0, warning: 0, notice: 0 };

  get errorCount(): number {
    return this.counts.error;
  }

  error(position: SourcePosition, message: string, fix: string): undefined {
    this.add('error', position, message, fix);
  }

  warning(position: SourcePosition, message: string, fix: string): void {
    this.add('warning', position, message, fix);
  }

  notice(position: SourcePosition, message: string): void {
    this.add('notice', position, message);
  }

  list(): Diagnostic[] {
    const all = [...this.found.values()];
    const files = [...new Set(all.map(({ file }) => file))];
    return all.sort((a, b) => files.indexOf(a.file) - files.indexOf(b.file) || a.line - b.line);
  }

  private add(severity: Diagnostic['severity'], { file, line }: SourcePosition, message: string, fix?: string): void {
    // A snippet or a block with several keys is read more than once.
    const key = `${file}:${line}:${message}`;
    if (this.found.has(key)) return;
    const count = ++this.counts[severity];
    if (count <= MAX_PER_SEVERITY) this.found.set(key, { severity, file, line, message, ...(fix ? { fix } : {}) });
    else if (count === MAX_PER_SEVERITY + 1)
      this.found.set(key, { severity, file, line, message: `further ${severity}s are left out` });
  }
}

export function formatDiagnostic({ file, line, severity, message, fix }: Diagnostic): string {
  return printable(`${file}:${line}: ${severity}: ${message}${fix ? `. Fix: ${fix}` : ''}`);
}
