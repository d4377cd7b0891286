const RETRYABLE = {
  CONFIG: false,
  USAGE: false,
  AUTHENTICATION: false,
  PRIVILEGE: false,
  UNSUPPORTED: false,
  STATE_FORMAT: false,
  EXPORT: false,
  HELD: false,
  PARTIAL_WRITE: false,
  FAILED: false,
  UNAVAILABLE: true,
  BUSY: true,
  LEASE_LOST: true,
  LAYOUT_CHANGED: true,
} as const;

export type ErrorCode = keyof typeof RETRYABLE;

export class RotateError extends Error {
  override readonly name: string = 'RotateError';
  /** True when the same call may succeed if it is made again. */
  readonly retryable: boolean;

  constructor(
    readonly code: ErrorCode,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
    this.retryable = RETRYABLE[code];
  }
}

/** Whether only a change to the command, the configuration or the user's roles can cure it. */
export function isSetupError(code: ErrorCode): boolean {
  return ['CONFIG', 'USAGE', 'AUTHENTICATION', 'PRIVILEGE', 'UNSUPPORTED'].includes(code);
}

export function messageOf(error: unknown): string {
  return (error as Partial<Error> | undefined)?.message ?? String(error);
}
