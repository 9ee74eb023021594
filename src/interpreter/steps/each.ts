import { brief, type IterationProgress, valueAt } from '../environment.js';
import { StepFailure } from '../failure.js';
import { type Json, preview, typeName } from '../json.js';
import { limits } from '../limits.js';
import type { Machine } from '../machine.js';
import type { ActionOf } from '../plan.js';
import type { Frame, RunError } from '../state.js';
import { errorsWithin, graverError, type StepKind, staysStopped } from './step-kind.js';

type Each = ActionOf<'each'>;
type Progress = IterationProgress & {
  items: Json[];
  results: Json[];
  next: number;
  /** Items that an earlier attempt left unfinished, last first. */
  again: number[];
  failures: { index: number; error: Json }[];
  error?: RunError;
};

export const each: StepKind<Each> = {
  start(machine, frame, action) {
    frame.progress ??= begin(valueAt(machine, frame, action.items));
    const progress = frame.progress as Progress;
    Object.assign(progress, { again: [], failures: [], error: undefined });
    for (const inner of machine.childrenOf(frame).reverse()) {
      if (staysStopped(inner)) noteFailure(machine, progress, action, inner);
      else progress.again.push(inner.index ?? 0);
    }
    return proceed(machine, frame, action) ?? { input: { items: progress.items.length } };
  },

  innerEnded(machine, frame, action, inner) {
    const progress = frame.progress as Progress;
    if (inner.status === 'failed') noteFailure(machine, progress, action, inner);
    if (inner.status !== 'completed') return;
    progress.results[inner.index ?? 0] = inner.value ?? null;
    // With several items at once there is no one pass before this one.
    if (action.maxConcurrent === 1) progress.previous = inner.value;
    machine.drop(frame, inner);
  },

  proceed,
};

function begin(items: Json | undefined): Progress {
  if (!Array.isArray(items)) {
    throw new StepFailure('type_error', `A fan-out needs a list, but got ${typeName(items)}: ${preview(items)}.`);
  }
  if (items.length > limits.fanOutItems) {
    const message = `The list has ${items.length} items; the limit for one fan-out is ${limits.fanOutItems}.`;
    throw new StepFailure('too_large', message, { retry: 'manual' });
  }
  return { items, results: items.map(() => null), next: 0, again: [], failures: [] };
}

function noteFailure(machine: Machine, progress: Progress, action: Each, inner: Frame): void {
  if (!inner.error?.halts) progress.failures.push({ index: inner.index ?? 0, error: brief(inner.error) });
  const isAbsorbed = progress.failures.length <= action.maxFailures;
  const error = isAbsorbed ? errorsWithin(machine, inner).find(({ halts }) => halts) : inner.error;
  progress.error = graverError(progress.error, error);
}

function proceed(machine: Machine, frame: Frame, action: Each) {
  const progress = frame.progress as Progress;
  while (!progress.error && frame.activeChildren < action.maxConcurrent) {
    const index = progress.again.pop() ?? (progress.next < progress.items.length ? progress.next++ : undefined);
    if (index === undefined) break;
    machine.schedule(frame, action.body, index);
  }
  if (frame.activeChildren > 0) return undefined;
  frame.meta = { failures: progress.failures.toSorted((a, b) => a.index - b.index) };
  return progress.error ? { error: progress.error } : { raw: progress.results };
}
