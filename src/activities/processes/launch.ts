import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { StepFailure } from '../../interpreter/failure.js';
import type { EffectContext } from '../effect.js';
import type { Launch } from './protocol.js';

const USUAL_VARIABLES = ['PATH', 'HOME', 'USER', 'SHELL', 'TMPDIR', 'TZ', 'LANG'];

/** Reading `process.env` whole is slow, and the service never changes its locale. */
const localeVariables = Object.keys(process.env).filter((name) => name.startsWith('LC_'));

/** The part of the worker's environment that a child may see. */
export function inheritedEnvironment(extraNames: string[], names = USUAL_VARIABLES): Record<string, string> {
  const environment: Record<string, string> = {};
  for (const name of [...names, ...localeVariables, ...extraNames]) {
    const value = process.env[name];
    if (value !== undefined) environment[name] = value;
  }
  return environment;
}

/** Tells a process which step it serves. */
export function stepVariables(context: EffectContext): Record<string, string> {
  return {
    HOLDFAST_RUN_ID: context.runId,
    HOLDFAST_STEP: context.path,
    HOLDFAST_IDEMPOTENCY_KEY: context.idempotencyKey,
  };
}

export function workingDirectory(base: string, cwd = '.'): string {
  refuseNul('The working directory', cwd);
  const directory = resolve(base, cwd);
  try {
    if (statSync(directory).isDirectory()) return directory;
  } catch {
    // Whatever the cause, the message below names the place to look.
  }
  throw new StepFailure('cwd_not_found', `The working directory ${directory} does not exist or is not a directory.`);
}

export function refuseNul(what: string, text: string): void {
  if (!text.includes('\0')) return;
  const message = `${what} holds a NUL character, which a process can receive only on standard input.`;
  throw new StepFailure('invalid_arguments', message, { retry: 'manual' });
}

/** The process never ran. `code` is the system's error code. */
export function launchFailure({ file, env }: Launch, code: string): StepFailure {
  if (code === 'E2BIG') {
    const sizes = Object.entries(env).map(([name, value]) => ({ name, bytes: Buffer.byteLength(value) }));
    const [largest] = sizes.sort((a, b) => b.bytes - a.bytes);
    const message =
      `The environment is too large for the system to start ${file}: ${largest?.name} is ${largest?.bytes} bytes. ` +
      'Pass large values on standard input.';
    return new StepFailure('invalid_arguments', message, { retry: 'manual' });
  }
  const cause = { ENOENT: 'it was not found', EACCES: 'permission was denied' }[code] ?? code;
  return new StepFailure('launch_failed', `Could not start ${file}: ${cause}.`);
}
