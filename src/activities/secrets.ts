import { join } from 'node:path';
import { StepFailure } from '../interpreter/failure.js';
import { fillSecrets } from './redaction.js';
import type { Settings } from './settings.js';

export function secretOf(settings: Settings, name: string): string {
  const value = settings.secret(name);
  if (value !== undefined) return value;
  const file = join(settings.home, 'secrets.env');
  const fix = settings.problems().find((problem) => problem.includes(file)) ?? `Add a line ${name}=... to ${file}.`;
  throw new StepFailure('secret_missing', `The secret ${name} is not set. ${fix}`);
}

/** Configuration text with its secrets in place, for use outside a step. */
export function withSecrets(settings: Settings, text: string): string {
  return fillSecrets(text, (name) => secretOf(settings, name));
}
