import { findMismatch } from '../checks.js';
import { durationAt, environmentOf, type IterationProgress } from '../environment.js';
import type { Machine } from '../machine.js';
import type { ActionOf } from '../plan.js';
import type { Frame, RunError } from '../state.js';
import type { StepKind } from './step-kind.js';

type Repeat = ActionOf<'repeat'>;
/** `pass` counts on across attempts, so that no two passes share a path. */
type Progress = IterationProgress & { pass: number; endPass: number; met?: boolean; error?: RunError };

export const repeat: StepKind<Repeat> = {
  start(machine, frame, action) {
    frame.progress ??= { pass: 0, endPass: 0 };
    const progress = frame.progress as Progress;
    progress.error = undefined;
    if (progress.pass >= progress.endPass) progress.endPass = progress.pass + action.maxPasses;
    return nextPass(machine, frame, action);
  },

  innerEnded(machine, frame, action, inner) {
    const progress = frame.progress as Progress;
    progress.error = inner.error;
    if (inner.status !== 'completed') return;
    progress.met = action.until && !findMismatch(action.until, environmentOf(machine, inner));
    progress.previous = inner.value;
    progress.pass++;
    machine.drop(frame, inner);
  },

  proceed(machine, frame, action) {
    const { error, met, pass, endPass, previous = null } = frame.progress as Progress;
    if (error) return { error };
    if (met || (pass >= endPass && !action.until)) return { raw: previous };
    if (pass >= endPass) {
      const message = `The condition \`until\` was still false after ${action.maxPasses} passes.`;
      return { error: { category: 'loop_exhausted', message }, partial: previous };
    }
    const delayMs = action.every && durationAt(machine, frame, action.every, '`every`');
    if (!delayMs) return nextPass(machine, frame, action);
    machine.setTimer(frame, 'sleep', machine.now + delayMs);
    return undefined;
  },

  hear: nextPass,
};

function nextPass(machine: Machine, frame: Frame, action: Repeat): undefined {
  machine.schedule(frame, action.body, (frame.progress as Progress).pass);
}
