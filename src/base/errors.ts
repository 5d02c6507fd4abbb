/** A fault that the operator can mend. Its message is printed alone, without a stack trace. Exit status 1. */
export class OperatorError extends Error {}

/** A wrong command line. Exit status 2. */
export class UsageError extends OperatorError {}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The system error code, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error && typeof error.code === 'string' ? error.code : undefined;
}
