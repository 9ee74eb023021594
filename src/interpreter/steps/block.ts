import { attemptUlid } from '../derived-ids.js';
import type { Json } from '../json.js';
import type { Machine } from '../machine.js';
import type { ActionOf } from '../plan.js';
import { attemptRef, type Frame, isSatisfied, type RunError } from '../state.js';
import { errorsWithin, graverError, type StepKind, staysStopped } from './step-kind.js';

type Block = ActionOf<'block'>;
/** Every step before `cursor` has been scheduled. A race is decided by its winner, or by a halt. */
type Progress = { cursor: number; error?: RunError; winner?: string; isDecided?: boolean };

export const block: StepKind<Block> = {
  start(machine, frame, action) {
    const progress: Progress = { cursor: 0 };
    frame.progress = progress;
    for (const inner of machine.childrenOf(frame)) {
      if (action.gives === 'first' && inner.status === 'completed') progress.winner ??= inner.stepId;
    }
    for (const inner of progress.winner ? [] : machine.childrenOf(frame)) {
      if (inner.status === 'idle' || isSatisfied(inner)) continue;
      if (staysStopped(inner)) progress.error = graverError(progress.error, inner.error);
      else machine.schedule(frame, machine.step(inner.stepId));
    }
    return proceed(machine, frame, action);
  },

  innerEnded(machine, frame, action, inner) {
    const progress = frame.progress as Progress;
    if (inner.status === 'failed' && !inner.tolerated) progress.error = graverError(progress.error, inner.error);
    if (action.gives === 'first' && !progress.isDecided) {
      if (inner.status === 'completed') progress.winner = inner.stepId;
      progress.isDecided = inner.status === 'completed' || errorsWithin(machine, inner).some(({ halts }) => halts);
      if (progress.isDecided) machine.abandonChildren(frame, `"${inner.stepId}" came first.`);
    }
    if (inner.status === 'completed' && machine.step(inner.stepId).corridor === inner.stepId) {
      if (machine.loop(inner.stepId).lastRoute === 'loop_back') loopBack(machine, frame, inner);
    }
  },

  proceed,
};

function proceed(machine: Machine, frame: Frame, action: Block) {
  const progress = frame.progress as Progress;
  if (!progress.error && !progress.winner) scheduleReady(machine, frame, action, progress);
  if (frame.activeChildren > 0) return undefined;
  if (progress.error && !progress.winner) return { error: progress.error };
  if (action.gives === 'last') return { raw: lastResult(machine, frame, action)?.value ?? null };
  const counts = (id: string) => action.gives === 'byId' || id === progress.winner;
  const entries = action.steps.map(({ id }) => [id, counts(id) ? resultOf(machine.sibling(frame, id)) : null]);
  return { raw: Object.fromEntries(entries) };
}

function scheduleReady(machine: Machine, frame: Frame, action: Block, progress: Progress): void {
  for (let index = progress.cursor; frame.activeChildren < action.maxConcurrent; index++) {
    const step = action.steps[index];
    if (!step) return;
    const isIdle = (machine.sibling(frame, step.id)?.status ?? 'idle') === 'idle';
    if (isIdle) {
      if (!(step.needs ?? []).every((id) => isSatisfied(machine.sibling(frame, id)))) continue;
      machine.schedule(frame, step);
    }
    if (index === progress.cursor) progress.cursor++;
  }
}

function loopBack(machine: Machine, frame: Frame, source: Frame): void {
  const loop = machine.loop(source.stepId);
  loop.pass++;
  loop.previous = {
    outputs: source.value ?? {},
    sourceStepRunUlid: attemptUlid(machine.state.run.id, attemptRef(source)),
  };
  for (const inner of machine.childrenOf(frame)) {
    if (machine.step(inner.stepId).corridor === source.stepId) machine.reset(inner);
  }
  (frame.progress as Progress).cursor = 0;
}

function resultOf(frame: Frame | undefined): Json {
  return frame?.status === 'completed' ? (frame.value ?? null) : null;
}

/** The last step of the block whose value is not null. */
export function lastResult(machine: Machine, frame: Frame, action: Block): Frame | undefined {
  const step = action.steps.findLast(({ id }) => resultOf(machine.sibling(frame, id)) !== null);
  return step && machine.sibling(frame, step.id);
}
