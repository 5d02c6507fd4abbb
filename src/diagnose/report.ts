import { messageOf } from '../base/errors.js';

export interface Finding {
  /** Stable, for scripts. */
  readonly code: string;
  readonly message: string;
  readonly fix: string;
}

export interface Unchecked {
  readonly check: string;
  readonly reason: string;
}

/** What a diagnosis found wrong, found right, and could not look at. */
export class Report {
  readonly findings: Finding[] = [];
  readonly passed: string[] = [];
  readonly unchecked: Unchecked[] = [];

  find(code: string, message: string, fix: string): void {
    if (!this.findings.some((finding) => finding.message === message)) this.findings.push({ code, message, fix });
  }

  pass(message: string): void {
    this.passed.push(message);
  }

  skip(check: string, reason: string): void {
    this.unchecked.push({ check, reason });
  }

  /** A check that cannot run is reported as such, and the others go on. */
  async attempt<T>(check: string, run: () => T | Promise<T>): Promise<T | undefined> {
    try {
      return await run();
    } catch (error) {
      this.skip(check, messageOf(error));
      return undefined;
    }
  }
}
