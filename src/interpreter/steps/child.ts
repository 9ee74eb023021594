import { keyPrefixUlid } from '../derived-ids.js';
import { type IterationProgress, idempotencyKeyOf, valueAt } from '../environment.js';
import { abridged, isJsonObject } from '../json.js';
import type { Machine } from '../machine.js';
import type { ActionOf } from '../plan.js';
import type { ChildMessage } from '../protocol.js';
import { type Frame, isEnded, isSatisfied, placeRef, type RunOptions } from '../state.js';
import type { Ending, StepKind } from './step-kind.js';

type Progress = {
  /** How many children could not be retried in place, and how many of those somebody had ended. */
  replaced: number;
  endedByHand: number;
  /** Where the child last stopped, if it can go on. `halts` is this run's count of them when the child halted. */
  stopped?: { at: number; halts?: number; cleanedUp?: boolean };
  retrying?: number;
};

export const child: StepKind<ActionOf<'child'>> = {
  waits: true,

  start(machine, frame, { target, detached, ...action }) {
    frame.progress ??= { replaced: 0, endedByHand: 0 };
    const progress = frame.progress as Progress;
    // A retry for a failure beside this step is no answer to the child's halt.
    const isUnanswered = progress.stopped?.halts === machine.state.counts.halts;
    progress.retrying = frame.leaveChildren || isUnanswered ? undefined : progress.stopped?.at;
    const given = valueAt(machine, frame, action.inputs);
    const inputs = isJsonObject(given) ? given : {};
    const childRef = childRefOf(frame);
    machine.state.children[`/${childRef}`] = { key: frame.key };
    const start = { childRef, target, inputs, detached, retryStop: progress.retrying, item: itemOf(machine, frame) };
    machine.commands.push({
      type: 'startChild',
      ...machine.placeOf(frame),
      ...start,
      options: optionsOf(machine, frame),
      keyPrefix: keyPrefixUlid(machine.state.run.id, `${idempotencyKeyOf(machine, frame)} ${progress.endedByHand}`),
    });
    return { input: abridged(inputs, 32 * 1024) };
  },

  hear(machine, frame, _action, news) {
    if (news.type !== 'child') return undefined;
    const { retrying } = frame.progress as Progress;
    if (retrying !== undefined && news.stop <= retrying) return undefined;
    // That was sent before the cancel, which ends the child.
    if (frame.stop && news.outcome && !isEnded(news.outcome.status)) return undefined;
    delete machine.state.children[`/${news.childRef}`];
    frame.evidence = { childRunUlid: news.runId };
    return endingOf(machine, frame, news);
  },

  stop(machine, frame) {
    const reason = `Its parent stopped it: ${frame.stop?.error.message}`;
    (frame.progress as Progress).retrying = undefined;
    const force = machine.state.skipsFinally;
    machine.commands.push({ type: 'cancelChild', childRef: childRefOf(frame), reason, force });
    return true;
  },

  prepareRetry(_machine, frame) {
    const progress = frame.progress as Progress | undefined;
    // What it built may be gone, so it cannot go on from where it stopped.
    if (progress?.stopped?.cleanedUp) Object.assign(progress, { replaced: progress.replaced + 1, stopped: undefined });
  },
};

/** The children that keep this step from completing, and that a retry would have go on. */
export function stoppedChildren(machine: Machine, frame: Frame): { cleanedUp?: boolean }[] {
  if (isSatisfied(frame)) return [];
  const own = machine.step(frame.stepId).action.kind === 'child' && (frame.progress as Progress | undefined)?.stopped;
  return own ? [own] : machine.childrenOf(frame).flatMap((inner) => stoppedChildren(machine, inner));
}

function endingOf(machine: Machine, frame: Frame, { runId, stop, outcome, cleanedUp }: ChildMessage): Ending {
  const progress = frame.progress as Progress;
  progress.stopped = undefined;
  if (!outcome) return { raw: { runUlid: runId, status: 'running' } };
  const { status, output = null, error } = outcome;
  if (status === 'completed') return { raw: { runUlid: runId, status, outputs: output } };
  if (stop === 0 && error) return { error };
  const isGone = status === 'cancelled' || error?.category === 'terminated';
  // Unless this step's own timeout ended the child, somebody meant it to end, and no timer should start it again.
  const isByHand = isGone && !frame.stop;
  if (isByHand) progress.endedByHand++;
  if (isGone) progress.replaced++;
  else progress.stopped = { at: stop, cleanedUp, ...(status === 'halted' && { halts: machine.state.counts.halts }) };
  const where = error?.path ? ` at "${error.path}"` : '';
  return {
    error: {
      category: status === 'cancelled' ? 'child_workflow_cancelled' : 'child_workflow_blocked',
      message: `The child run ${runId} is ${status}${where}: ${error?.message}`,
      details: { childRunUlid: runId, category: error?.category ?? null },
      retry: isByHand ? 'manual' : error?.retry,
      ...(status === 'halted' && { halts: true }),
    },
  };
}

function childRefOf(frame: Frame): string {
  return `${placeRef(frame)}#${(frame.progress as Progress).replaced}${frame.take}`;
}

function itemOf(machine: Machine, frame: Frame) {
  if (frame.index === undefined) return undefined;
  const { items } = (machine.frame(frame.parent)?.progress ?? {}) as IterationProgress;
  return { index: frame.index, value: items?.[frame.index] ?? null };
}

function optionsOf(machine: Machine, frame: Frame): RunOptions {
  const { mocks, mockOnly } = machine.state.options;
  return { mockOnly, mocks: mocks && childMocks(mocks, machine.visible(frame).stepId) };
}

/** The mocks named `<stepId>.<inner>`, as the child run of that step knows them. */
export function childMocks(mocks: NonNullable<RunOptions['mocks']>, stepId: string) {
  const inner = Object.entries(mocks).filter(([key]) => key.startsWith(`${stepId}.`));
  return Object.fromEntries(inner.map(([key, mock]) => [key.slice(stepId.length + 1), mock]));
}
