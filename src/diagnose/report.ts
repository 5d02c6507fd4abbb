import { describeApiFault } from '../kube/cluster-reader.js';

export interface Finding {
  /** The code never changes between releases, so scripts can rely on it. */
  readonly code: string;
  readonly message: string;
  /** If the first line ends in a colon, the others are to be pasted. */
  readonly fix: string;
  /** A finding names its nodes if they were asked through the API server. */
  readonly nodes?: readonly string[];
}

export interface Unchecked {
  /** A check that the command line has left out has the code `not-asked`. */
  readonly code?: 'not-asked';
  readonly check: string;
  readonly reason: string;
  readonly nodes?: readonly string[];
}

export type Results = Pick<Report, 'findings' | 'passed' | 'unchecked'>;

/** A Report collects what a diagnosis found wrong, found right, and could not check. */
export class Report {
  readonly findings: Finding[] = [];
  readonly passed: string[] = [];
  readonly unchecked: Unchecked[] = [];
  /** The `#` keeps the set out of `--json`. */
  readonly #said = new Set<string>();

  find(code: string, message: string, fix: string, nodes?: readonly string[]): void {
    if (this.isNew('found', message)) this.findings.push({ code, message, fix, nodes });
  }

  pass(message: string): void {
    if (this.isNew('ok', message)) this.passed.push(message);
  }

  skip(check: string, reason: string, nodes?: readonly string[]): void {
    if (this.isNew('skipped', check, reason)) this.unchecked.push({ check, reason, nodes });
  }

  leaveOut(check: string, flag: string): void {
    this.unchecked.push({ code: 'not-asked', check, reason: `${flag} was given` });
  }

  /** A check that cannot run is reported as such, and the others go on. */
  async attempt<T>(check: string, run: () => T | Promise<T>): Promise<T | undefined> {
    try {
      return await run();
    } catch (error) {
      this.skip(check, describeApiFault(error));
      return undefined;
    }
  }

  private isNew(...parts: readonly string[]): boolean {
    const { size } = this.#said;
    return this.#said.add(parts.join('\n')).size > size;
  }
}
