import type { EffectResult } from '../effect.js';
import type { Json } from '../json.js';
import type { Machine } from '../machine.js';
import type { Action } from '../plan.js';
import type { ChildMessage, WaitMessage } from '../protocol.js';
import { type Frame, isSatisfied, type RunError } from '../state.js';

/** How an attempt ended. `keepOutputs` has the step's outputs evaluated and stored beside the error. */
export type Ending = { raw: Json } | { error: RunError; partial?: Json; keepOutputs?: boolean };

/** The attempt goes on. `input` is what its record shows. */
export type Pending = { input?: Json } | undefined;

export type News = { type: 'effect'; result: EffectResult } | { type: 'wake' } | WaitMessage | ChildMessage;

/**
 * What is particular to one kind of action. Guards, timeouts, retries, cancels and failure policy are not:
 * `lifecycle.ts` applies those around every kind alike.
 */
export interface StepKind<A extends Action> {
  /** Its attempts are shown as `waiting` and not as `running`. */
  waits?: true;
  /** Begins an attempt. `frame.progress` is as the attempt before left it. */
  start(machine: Machine, frame: Frame, action: A): Ending | Pending;
  /** Takes in what the step was waiting for. */
  hear?(machine: Machine, frame: Frame, action: A, news: News): Ending | undefined;
  /** Notes the end of an inner step. It starts nothing, for the step may be stopping. */
  innerEnded?(machine: Machine, frame: Frame, action: A, inner: Frame): void;
  /** Starts further inner steps, or ends. */
  proceed?(machine: Machine, frame: Frame, action: A): Ending | undefined;
  /** Asks for outside work to stop. True means that news of it will come. */
  stop?(machine: Machine, frame: Frame): boolean;
  /** An automatic retry is coming, the step's own or that of a step around it. */
  prepareRetry?(machine: Machine, frame: Frame): void;
}

export function isEnding(step: Ending | Pending): step is Ending {
  return step !== undefined && ('raw' in step || 'error' in step);
}

/** Of two errors, the one to report: one that a person must check, then any other failure, then a halt. */
export function graverError(known: RunError | undefined, next: RunError | undefined): RunError | undefined {
  const gravity = (error?: RunError) => (!error ? 0 : error.halts ? 1 : error.retry ? 3 : 2);
  return gravity(next) > gravity(known) ? next : known;
}

/** A failed step reports one error. These are all that stand within it, since each may rule something out. */
export function errorsWithin(machine: Machine, frame: Frame): RunError[] {
  const inner = machine.childrenOf(frame).filter((child) => !isSatisfied(child));
  return [...(frame.error ? [frame.error] : []), ...inner.flatMap((child) => errorsWithin(machine, child))];
}

/** Whether a new attempt of the enclosing step leaves this inner step as it stopped. */
export function staysStopped(inner: Frame): boolean {
  return inner.held === true || inner.error?.retry === 'never';
}
