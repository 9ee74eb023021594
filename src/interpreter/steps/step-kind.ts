import type { EffectResult } from '../effect.js';
import type { Json } from '../json.js';
import type { Machine } from '../machine.js';
import type { Action } from '../plan.js';
import type { ChildMessage, WaitMessage } from '../protocol.js';
import type { Frame, RunError } from '../state.js';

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
}

export function isEnding(step: Ending | Pending): step is Ending {
  return step !== undefined && ('raw' in step || 'error' in step);
}

/** Of two errors, the one to report: a failure outranks a halt, which could be resumed past it. */
export function graverError(known: RunError | undefined, next: RunError | undefined): RunError | undefined {
  return !known || (known.halts && next && !next.halts) ? next : known;
}

/** Whether a new attempt of the enclosing step leaves this inner step as it stopped. */
export function staysStopped(inner: Frame): boolean {
  return inner.held === true || inner.error?.retry === 'never';
}
