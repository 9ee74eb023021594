import { durationMs } from './duration.js';
import { type Environment, type Expr, evaluate, type Source } from './expression.js';
import { StepFailure } from './failure.js';
import { type Json, presentEntries, preview } from './json.js';
import type { Machine } from './machine.js';
import { authoredId, loopOf } from './plan.js';
import { type Frame, placeRef, type RunError } from './state.js';

type Own = { raw?: Json; result?: Json };

/** What expressions see from where `frame` stands. */
export function environmentOf(machine: Machine, frame: Frame, own: Own = {}): Environment {
  return { read: (source) => read(machine, frame, own, source) };
}

export function valueAt(machine: Machine, frame: Frame, expr: Expr, own?: Own): Json | undefined {
  return evaluate(expr, environmentOf(machine, frame, own));
}

export function durationAt(machine: Machine, frame: Frame, expr: Expr, what: string): number | undefined {
  const value = valueAt(machine, frame, expr);
  const milliseconds = durationMs(value);
  if (milliseconds !== undefined || value === undefined) return milliseconds;
  const message = `${what} must be seconds or a duration such as 30s or 2h, but is ${preview(value)}.`;
  throw new StepFailure('expression_error', message);
}

export function idempotencyKeyOf(machine: Machine, frame: Frame): string {
  const { options, run } = machine.state;
  return `${options.keyPrefix ?? run.id}:${placeRef(frame)}`;
}

function read(machine: Machine, frame: Frame, own: Own, source: Source): Json | undefined {
  const { state } = machine;
  switch (source.root) {
    case 'inputs':
      return state.inputs;
    case 'run':
      return state.ending ? { ...state.run, status: state.ending.status, error: brief(state.ending.error) } : state.run;
    case 'self':
      return selfOf(machine, frame);
    case 'raw':
    case 'result':
      return own[source.root];
    case 'step': {
      const other = machine.sibling(frame, source.id);
      if (other?.tolerated) return null;
      return other?.status === 'completed' ? other.value : undefined;
    }
    case 'meta':
      return metaOf(machine.sibling(frame, source.id));
    case 'iteration':
      return iterationOf(machine, frame, source.id);
    case 'waitId':
      return machine.pathOf(frame, source.id) + frame.era;
  }
}

export function brief(error: RunError | undefined): Json {
  return error ? { step: error.stepKey ?? null, category: error.category, message: error.message } : null;
}

function metaOf(frame: Frame | undefined): Json {
  if (!frame || frame.status === 'idle') return { status: 'skipped', attempt: 0, error: null };
  return { ...frame.meta, status: frame.status, attempt: frame.attempt, error: brief(frame.error) };
}

function selfOf(machine: Machine, frame: Frame): Json {
  const visible = machine.visible(frame);
  const { corridor } = machine.step(visible.stepId);
  return presentEntries([
    ['id', visible.stepId],
    ['path', frame.path],
    ['attempt', visible.attempt],
    ['idempotencyKey', idempotencyKeyOf(machine, frame)],
    ['loop', corridor && loopFacts(machine, corridor)],
  ]);
}

function loopFacts(machine: Machine, sourceStepKey: string): Json | undefined {
  const loop = loopOf(machine.step(sourceStepKey));
  if (!loop) return undefined;
  const { pass, previous } = machine.loop(sourceStepKey);
  const { target, maxPasses } = loop;
  return { targetStepKey: authoredId(target), sourceStepKey, currentPass: pass, maxPasses, previous };
}

/** What `each` and `repeat` keep for the expressions inside them. */
export type IterationProgress = { items?: Json[]; previous?: Json };

function iterationOf(machine: Machine, frame: Frame, id: string): Json | undefined {
  const parent = machine.frame(frame.parent);
  if (!parent) return undefined;
  if (parent.stepId !== id || frame.index === undefined) return iterationOf(machine, parent, id);
  const { items, previous = null } = parent.progress as IterationProgress;
  return { item: items?.[frame.index] ?? null, index: frame.index, previous };
}
