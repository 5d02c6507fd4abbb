/** Programs act on these codes, and never on a message. docs/json-output.md says what each one means. */
export type ErrorCode =
  | 'usage'
  | 'not-running'
  | 'frozen'
  | 'older'
  | 'unsupported'
  | 'unreachable'
  | 'timeout'
  | 'forbidden'
  | 'foreign'
  | 'failed'
  | 'internal';

/** The operator can mend this fault, so its message is printed without a stack trace. The exit status is 1. */
export class OperatorError extends Error {
  constructor(
    message: string,
    readonly errorCode: ErrorCode = 'failed',
  ) {
    super(message);
  }
}

/** The command line is wrong. The exit status is 2. */
export class UsageError extends OperatorError {
  override readonly errorCode = 'usage';
}

export const errorCodeOf = (error: unknown): ErrorCode =>
  error instanceof OperatorError ? error.errorCode : 'internal';

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Returns the system error code, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error && typeof error.code === 'string' ? error.code : undefined;
}
