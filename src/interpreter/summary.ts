import type { Machine } from './machine.js';
import { authoredId, innerSteps, loopOf } from './plan.js';
import type { LoopProgress, RunSummary, WaitingOn } from './protocol.js';
import { currentRoot } from './run-control.js';
import { stoppedChildren } from './steps/child.js';

/** One more than a view shows, so that it can tell that there are more. */
const maxWaitingOn = 9;

export function summarize(machine: Machine, paused: boolean): RunSummary {
  const { state } = machine;
  const loops = loopsOf(machine);
  const { stops } = state.counts;
  const era = currentRoot(machine)?.era ?? '';
  if (state.outcome) {
    const currentStep = state.outcome.error?.stepKey;
    const retryFacts = { cleanedUp: state.ending !== undefined, stoppedByChild: stoppedByChild(machine) };
    return { ...state.outcome, currentStep, waitingOn: [], loops, stops, era, ...retryFacts };
  }
  const working = Object.values(state.effects).findLast(({ asks }) => !asks)?.request.stepKey;
  const waitingOn = waitingOnOf(machine);
  const status = working || state.agenda.length > 0 ? 'running' : 'waiting';
  const currentStep = working ?? waitingOn[0]?.stepKey ?? state.currentStep;
  return { status, currentStep, waitingOn, loops, stops, era, ...(paused && { paused }) };
}

function stoppedByChild(machine: Machine): RunSummary['stoppedByChild'] {
  const body = machine.frame(`/${machine.plan.body.id}`);
  const children = body ? stoppedChildren(machine, body) : [];
  if (children.length === 0) return undefined;
  return children.some(({ cleanedUp }) => cleanedUp) ? 'cleaned_up' : 'open';
}

function waitingOnOf(machine: Machine): WaitingOn[] {
  const { waits, effects, children, timers } = machine.state;
  const awaited: { key: string; kind: WaitingOn['kind']; until?: number }[] = [
    ...Object.values(waits),
    ...Object.values(effects).flatMap(({ key, asks }) => (asks ? { key, kind: 'gate' as const } : [])),
    ...Object.values(children).map(({ key }) => ({ key, kind: 'child' as const })),
    ...Object.values(timers).flatMap(({ key, purpose, at }) =>
      purpose === 'timeout' ? [] : { key, kind: purpose, until: at },
    ),
  ];
  return awaited.slice(0, maxWaitingOn).flatMap(({ key, kind, until }) => {
    const frame = machine.frame(key);
    if (!frame) return [];
    const { stepKey, path } = machine.placeOf(frame);
    return { stepKey, path, kind, until: until ?? frame.deadline };
  });
}

function loopsOf(machine: Machine): LoopProgress[] {
  return innerSteps(machine.plan.body).flatMap((step) => {
    const loop = loopOf(step);
    if (!loop) return [];
    const { pass = 1, lastRoute = null } = machine.state.loops[`/${step.id}`] ?? {};
    const { target, maxPasses } = loop;
    return {
      sourceStepKey: step.id,
      targetStepKey: authoredId(target),
      currentPass: pass,
      maxPasses,
      completedLoopBacks: pass - 1,
      lastRoute,
    };
  });
}
