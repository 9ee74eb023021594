import { nestingProblem } from '../interpreter/limits.js';
import { Refusal } from './refusal.js';

export function requireShallow(value: unknown, what: string): void {
  const problem = nestingProblem(what, value);
  if (problem) throw new Refusal('too_large', problem);
}
