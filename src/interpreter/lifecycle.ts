import { findMismatch } from './checks.js';
import { durationAt, environmentOf } from './environment.js';
import { clipError, toStepError } from './failure.js';
import type { Json } from './json.js';
import type { Machine } from './machine.js';
import type { Step } from './plan.js';
import type { AttemptStatus } from './protocol.js';
import { type Frame, isSatisfied, isUnderway, type RunError, type Stop, type Timer } from './state.js';
import { mockedVerdict, readableMeta, type Verdict, verdictOf } from './step-result.js';
import { kindOf } from './steps/kinds.js';
import { type Ending, errorsWithin, isEnding, type News } from './steps/step-kind.js';
import { closeWait } from './steps/wait.js';

/* Guard, timeout, retry, cancel and failure policy, applied here and nowhere else, around every kind of step. */

export function begin(machine: Machine, frame: Frame): void {
  const step = machine.step(frame.stepId);
  frame.attempt++;
  Object.assign(frame, { status: 'active', startedAt: machine.now, ...cleared });
  if (!step.hidden) machine.state.currentStep = step.id;
  const verdict = attempt(() => {
    if (step.when && findMismatch(step.when, environmentOf(machine, frame))) return 'skipped';
    const mocked = mockedVerdict(machine, frame);
    if (mocked) return mocked;
    setDeadline(machine, frame, step);
    const position = machine.commands.length;
    const kind = kindOf(step.action);
    const started = kind.start(machine, frame, step.action);
    if (isEnding(started)) return verdictOf(machine, frame, started);
    // The start of the attempt goes on record ahead of the wait or the child that it opens.
    const opened = machine.commands.splice(position);
    record(machine, frame, kind.waits ? 'waiting' : 'running', started?.input);
    machine.commands.push(...opened);
    return undefined;
  });
  frame.override = undefined;
  if (verdict === 'skipped') skip(machine, frame, step);
  else if (verdict) conclude(machine, frame, verdict);
}

const cleared = { value: undefined, error: undefined, meta: undefined, evidence: undefined, deadline: undefined };

function setDeadline(machine: Machine, frame: Frame, step: Step): void {
  const timeout = frame.override ? frame.override.timeout : step.timeout;
  const runTimeoutMs = step === machine.plan.body ? machine.state.options.timeoutMs : undefined;
  const timeoutMs = timeout ? durationAt(machine, frame, timeout, 'The timeout') : runTimeoutMs;
  if (!timeoutMs) return;
  frame.deadline = machine.now + timeoutMs;
  // An effect carries its timeout with it, so that it ends in time even while Temporal is away.
  if (step.action.kind !== 'effect') machine.setTimer(frame, 'timeout', frame.deadline);
}

function skip(machine: Machine, frame: Frame, step: Step): void {
  if (step.action.kind === 'wait') closeWait(machine, frame, 'skipped');
  record(machine, frame, 'skipped');
  end(machine, frame, 'skipped');
}

export function tell(machine: Machine, frame: Frame, news: News): void {
  const { action } = machine.step(frame.stepId);
  carryOn(machine, frame, () => kindOf(action).hear?.(machine, frame, action, news));
}

export function timerFired(machine: Machine, frame: Frame, purpose: Timer['purpose']): void {
  if (purpose === 'sleep') tell(machine, frame, { type: 'wake' });
  else if (purpose === 'retry') machine.enqueue(frame);
  else {
    const what = frame.parent ? 'The step' : 'The run';
    const message = `${what} did not finish within ${((frame.deadline ?? 0) - frame.startedAt) / 1000} s.`;
    machine.interrupt(frame, { error: { category: 'timeout', message }, fromAbove: false });
  }
}

/** The step ends only once its work has stopped, so that a retry never overlaps the attempt before it. */
export function interrupt(machine: Machine, frame: Frame, stop: Stop): void {
  if (!isUnderway(frame)) return;
  const alreadyStopping = frame.stop !== undefined;
  if (!alreadyStopping || stop.fromAbove) frame.stop = stop;
  if (alreadyStopping) return;
  machine.clearTimers(frame, 'timeout', 'retry', 'sleep');
  if (frame.status !== 'active') {
    frame.error = stop.error;
    end(machine, frame, 'cancelled');
    return;
  }
  machine.abandonChildren(frame, stop.error.message);
  const awaitsNews = kindOf(machine.step(frame.stepId).action).stop?.(machine, frame);
  if (!awaitsNews && frame.activeChildren === 0) conclude(machine, frame, { error: stop.error });
}

function attempt<T>(work: () => T): T | Verdict {
  try {
    return work();
  } catch (thrown) {
    return { error: toStepError(thrown, 'expression_error') };
  }
}

function carryOn(machine: Machine, frame: Frame, work: () => Ending | undefined): void {
  const verdict = attempt(() => {
    const ending = work();
    return ending && verdictOf(machine, frame, ending);
  });
  if (verdict) conclude(machine, frame, verdict);
}

function conclude(machine: Machine, frame: Frame, verdict: Verdict): void {
  const step = machine.step(frame.stepId);
  machine.clearTimers(frame, 'timeout', 'sleep');
  frame.value = verdict.value;
  if (!verdict.error) {
    record(machine, frame, 'completed');
    end(machine, frame, 'completed');
    return;
  }
  const error = errorOf(machine, frame, verdict.error);
  frame.error = error;
  if (frame.stop?.fromAbove) {
    record(machine, frame, 'cancelled');
    end(machine, frame, 'cancelled');
    return;
  }
  const standing = errorsWithin(machine, frame);
  const needsPerson = standing.some(({ retry, halts }) => retry || halts);
  const retryDelayMs = needsPerson ? undefined : retryDelayOf(step, ++frame.failures, error);
  if (retryDelayMs !== undefined) {
    record(machine, frame, 'failed');
    frame.status = 'backoff';
    frame.stop = undefined;
    frame.leaveChildren = false;
    prepareRetry(machine, frame);
    if (retryDelayMs === 0) machine.enqueue(frame);
    else machine.setTimer(frame, 'retry', machine.now + retryDelayMs);
    return;
  }
  if (step.onError === 'halt') frame.error = { ...error, halts: true };
  if (step.onError === 'continue') frame.error = standing.find(({ halts }) => halts) ?? error;
  frame.tolerated = step.onError === 'continue' && !frame.error.halts;
  record(machine, frame, frame.error.halts ? 'halted' : step.onError === 'block' ? 'blocked' : 'failed');
  end(machine, frame, 'failed');
}

/** An automatic retry keeps the items and arms that completed, and starts each unfinished list of steps over. */
function prepareRetry(machine: Machine, frame: Frame, startsOver = false): void {
  const { action } = machine.step(frame.stepId);
  frame.held = false;
  kindOf(action).prepareRetry?.(machine, frame);
  const isList = action.kind === 'block' && action.gives === 'last';
  for (const inner of machine.childrenOf(frame)) {
    if (startsOver || isList || !isSatisfied(inner)) prepareRetry(machine, inner, startsOver || isList);
    if (isList && !startsOver) machine.reset(inner);
  }
}

function errorOf(machine: Machine, frame: Frame, reported: RunError): RunError {
  const error = frame.stop ? { ...frame.stop.error, retry: frame.stop.error.retry ?? reported.retry } : reported;
  const isLocated = error.stepKey !== undefined || !frame.parent;
  return clipError(isLocated ? error : { ...error, ...machine.placeOf(frame) });
}

function retryDelayOf({ retry }: Step, failures: number, error: RunError): number | undefined {
  if (!retry || failures >= retry.maxAttempts) return undefined;
  return Math.max(Math.min(retry.initialMs * 2 ** Math.min(failures - 1, 40), retry.maxMs), error.retryAfterMs ?? 0);
}

function end(machine: Machine, frame: Frame, status: Frame['status']): void {
  frame.status = status;
  // The attempt's record has the rest. Nothing limits these, so the state keeps only what can still be read.
  if (status !== 'completed') frame.value = undefined;
  frame.meta = readableMeta(machine, frame);
  const parent = machine.frame(frame.parent);
  if (!parent) return;
  parent.activeChildren--;
  const { action } = machine.step(parent.stepId);
  const kind = kindOf(action);
  carryOn(machine, parent, () => {
    kind.innerEnded?.(machine, parent, action, frame);
    if (!parent.stop) return kind.proceed?.(machine, parent, action);
    return parent.activeChildren === 0 ? { error: parent.stop.error } : undefined;
  });
}

function record(machine: Machine, frame: Frame, status: AttemptStatus, input?: Json): void {
  const { hidden, name, action } = machine.step(frame.stepId);
  if (hidden) return;
  const { attempt, startedAt, value: output, error, meta, evidence } = frame;
  const kind = action.kind === 'effect' ? action.effect : action.kind === 'wait' && action.gate ? 'gate' : action.kind;
  const endedAt = status === 'running' || status === 'waiting' ? undefined : machine.now;
  const facts = { name, kind, attempt, status, startedAt, endedAt, input, output, error, meta, evidence };
  machine.commands.push({ type: 'attempt', attempt: { ...machine.placeOf(frame), ...facts } });
}
