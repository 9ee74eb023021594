const MiB = 1024 * 1024;

export const limits = {
  definitionBytes: MiB,
  definitionSteps: 2000,
  definitionNesting: 32,
  inputBytes: 4 * MiB,
  callbackBytes: MiB,
  resultBytes: 8 * MiB,
  runResultBytes: 64 * MiB,
  fanOutItems: 10_000,
  loopPasses: 10_000,
  concurrency: 64,
  childDepth: 16,
  stepsPerRun: 250_000,
  errorChars: 2000,
} as const;

export function overLimit(what: string, bytes: number, limitBytes: number): string {
  return `${what} is ${bytes} bytes; the limit is ${limitBytes} bytes (${limitBytes / MiB} MiB).`;
}
