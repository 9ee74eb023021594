import { variable } from '../host/environment.js';
import { Refusal } from '../service/refusal.js';

/** A guard against accidents, whichever token is at hand: a step must not approve its own gate. */
export function refuseInsideRun(what: string): void {
  if (!variable('HOLDFAST_RUN_ID')) return;
  const message = `${what} is for an operator, and this command is part of a run (HOLDFAST_RUN_ID is set). Ask a person to do it.`;
  throw new Refusal('forbidden', message);
}
