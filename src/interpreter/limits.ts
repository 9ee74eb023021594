const MiB = 1024 * 1024;

export const limits = {
  definitionBytes: MiB,
  definitionSteps: 2000,
  definitionNesting: 32,
  inputBytes: 4 * MiB,
  callbackBytes: MiB,
  resultBytes: 8 * MiB,
  runResultBytes: 64 * MiB,
  /** Of a value from outside. Hashing, redacting and storing all recurse. */
  valueNesting: 256,
  fanOutItems: 10_000,
  loopPasses: 10_000,
  concurrency: 64,
  childDepth: 16,
  stepsPerRun: 250_000,
  errorChars: 2000,
  retryAfterMs: 24 * 60 * 60 * 1000,
} as const;

/** A name that the store indexes. PostgreSQL takes no NUL, and no index entry over 2.7 KB. */
export const indexedName = /^[^\0]{1,500}$/;

export function overLimit(what: string, bytes: number, limitBytes: number): string {
  return `${what} is ${bytes} bytes; the limit is ${limitBytes} bytes (${limitBytes / MiB} MiB).`;
}

/** What is wrong with a value that is nested too deeply to work with. */
export function nestingProblem(what: string, value: unknown): string | undefined {
  const levels = limits.valueNesting;
  const exceeds = (inner: unknown, levelsLeft: number): boolean =>
    typeof inner === 'object' &&
    inner !== null &&
    (levelsLeft === 0 || Object.values(inner).some((member) => exceeds(member, levelsLeft - 1)));
  return exceeds(value, levels) ? `${what} is nested more than ${levels} levels deep, which is the limit.` : undefined;
}
