import { findMismatch, type Mismatch } from '../checks.js';
import { environmentOf, valueAt } from '../environment.js';
import { abridged, asText, type Json, jsonIncludes, presentEntries, preview } from '../json.js';
import type { Machine } from '../machine.js';
import type { ActionOf, Loop } from '../plan.js';
import type { Frame } from '../state.js';
import type { Ending, StepKind } from './step-kind.js';

export const value: StepKind<ActionOf<'value'>> = {
  start: (machine, frame, action) => ({ raw: valueAt(machine, frame, action.value) ?? null }),
};

export const stop: StepKind<ActionOf<'stop'>> = {
  start(machine, frame, action) {
    // A retry for a failure beside this step is no answer to it: the run itself must have halted since.
    const { halts } = machine.state.counts;
    if (typeof frame.progress === 'number' && frame.progress < halts) return { raw: null };
    const message = asText(valueAt(machine, frame, action.message));
    if (action.as === 'fail') return { error: { category: 'failed_by_step', message } };
    frame.progress = halts;
    return { error: { category: 'halted', message, halts: true } };
  },
};

export const check: StepKind<ActionOf<'check'>> = {
  start(machine, frame, { checks, onMismatch }) {
    const mismatch = findMismatch(checks, environmentOf(machine, frame));
    frame.evidence = { matched: !mismatch, ...(mismatch && operandsOf(mismatch)) };
    if (typeof onMismatch !== 'string') return route(machine, frame, onMismatch, mismatch);
    return mismatch && onMismatch === 'stop' ? stopWith('condition_not_matched', mismatch, '') : { raw: {} };
  },
};

function route(machine: Machine, frame: Frame, loop: Loop, mismatch: Mismatch | undefined): Ending {
  if (mismatch && !jsonIncludes(loop.domain, mismatch.actual)) {
    return stopWith('condition_not_matched', mismatch, `The value is outside the domain ${preview(loop.domain)}. `);
  }
  const state = machine.loop(frame.stepId);
  const taken = !mismatch ? 'matched' : state.pass < loop.maxPasses ? 'loop_back' : 'exhausted';
  state.lastRoute = taken;
  const toPass = taken === 'loop_back' ? state.pass + 1 : state.pass;
  const loopTransition = { route: taken, fromPass: state.pass, toPass, maxPasses: loop.maxPasses };
  frame.evidence = { ...frame.evidence, loopTransition };
  if (!mismatch || taken === 'loop_back') return { raw: {} };
  return stopWith('loop_exhausted', mismatch, `All ${loop.maxPasses} passes are used. `);
}

function stopWith(category: string, mismatch: Mismatch, lead: string): Ending {
  return { error: { category, message: lead + mismatch.message, details: operandsOf(mismatch) }, keepOutputs: true };
}

function operandsOf({ expected, actual }: Mismatch) {
  const bounded = (operand: Json | undefined) => operand && abridged(operand, 1000);
  return presentEntries([
    ['expected', bounded(expected)],
    ['actual', bounded(actual)],
  ]);
}
