import { endOf } from '../redaction.js';
import type { ProcessResult } from './protocol.js';

/** Completes a sentence about a process: "exited with code 2: no such file". */
export function describeEnding({ exitCode, signal }: Pick<ProcessResult, 'exitCode' | 'signal'>, stderr: string) {
  const how = signal ? `was ended by ${signal}` : `exited with code ${exitCode}`;
  const lastWords = endOf(stderr);
  return lastWords ? `${how}: ${lastWords}` : `${how}.`;
}
