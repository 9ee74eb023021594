import { longestMs } from '../duration.js';
import { durationAt, valueAt } from '../environment.js';
import { StepFailure } from '../failure.js';
import { parseIsoTime } from '../iso-time.js';
import { type Json, preview } from '../json.js';
import type { ActionOf } from '../plan.js';
import type { StepKind } from './step-kind.js';

export const sleep: StepKind<ActionOf<'sleep'>> = {
  waits: true,

  start(machine, frame, { duration, until }) {
    const sleepMs = duration && durationAt(machine, frame, duration, 'The time to sleep');
    if (duration && sleepMs === undefined) throw new StepFailure('expression_error', 'The time to sleep is absent.');
    const at = until ? instantOf(valueAt(machine, frame, until)) : machine.now + (sleepMs ?? 0);
    if (at <= machine.now) return { raw: null };
    if (at > machine.now + longestMs)
      throw new StepFailure(
        'expression_error',
        `\`until\` is more than 100 years away: ${new Date(at).toISOString()}.`,
      );
    machine.setTimer(frame, 'sleep', at);
    return { input: { until: new Date(at).toISOString() } };
  },

  hear: () => ({ raw: null }),
};

function instantOf(value: Json | undefined): number {
  const at = typeof value === 'string' ? parseIsoTime(value) : value;
  if (typeof at === 'number' && !Number.isNaN(new Date(at).getTime())) return Math.trunc(at);
  const expected = 'an ISO time with an offset, such as 2030-01-31T09:00:00Z, or epoch milliseconds';
  throw new StepFailure('expression_error', `\`until\` must be ${expected}, but is ${preview(value)}.`);
}
