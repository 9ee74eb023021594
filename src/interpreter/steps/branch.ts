import { findMismatch } from '../checks.js';
import { environmentOf } from '../environment.js';
import type { ActionOf } from '../plan.js';
import type { StepKind } from './step-kind.js';

export const branch: StepKind<ActionOf<'branch'>> = {
  start(machine, frame, action) {
    const environment = environmentOf(machine, frame);
    const [taken] = machine.childrenOf(frame);
    const index = action.arms.findIndex(({ when, body }) =>
      taken ? body.id === taken.stepId : !findMismatch(when, environment),
    );
    const arm = action.arms[index];
    if (!arm) return { raw: null };
    frame.evidence = { arm: index };
    machine.schedule(frame, arm.body);
    return undefined;
  },

  proceed(machine, frame) {
    const [arm] = machine.childrenOf(frame);
    return arm?.error ? { error: arm.error } : { raw: arm?.value ?? null };
  },
};
