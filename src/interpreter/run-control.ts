import { valueAt } from './environment.js';
import { clipError, StepFailure, toStepError } from './failure.js';
import { bindFields } from './fields.js';
import { type Json, jsonBytes, presentEntries } from './json.js';
import { limits, overLimit } from './limits.js';
import type { Machine } from './machine.js';
import { authoredId } from './plan.js';
import { type Frame, isSatisfied, isUnderway, type Outcome, type Retry } from './state.js';
import { lastResult } from './steps/block.js';
import { stoppedChildren } from './steps/child.js';
import { cleanUpEra, rewindEra } from './wait-id.js';

/* The run as a whole: its body, then `finally`, then a stop, from which a retry or a cancel may move it on. */

/** The root that is, or was last, at work. */
export function currentRoot(machine: Machine): Frame | undefined {
  const { state, plan } = machine;
  return machine.frame(`/${state.ending && plan.finally ? plan.finally.id : plan.body.id}`);
}

/** Moves on when a root has ended. */
export function superviseRoots(machine: Machine): void {
  const { state, plan } = machine;
  if (state.outcome) return;
  const root = currentRoot(machine);
  if (!root) machine.schedule(undefined, plan.body);
  else if (isUnderway(root)) return;
  else if (!state.ending) bodyEnded(machine, outcomeOfBody(machine, root));
  else if (state.ending.status !== 'completed' || root.status === 'completed') stopRun(machine, state.ending);
  else stopRun(machine, { status: 'failed', error: root.error, lastStep: root.error?.stepKey });
}

function bodyEnded(machine: Machine, outcome: Outcome): void {
  const { state, plan } = machine;
  const isFinal = outcome.status !== 'blocked' && outcome.status !== 'halted';
  if (!plan.finally || !isFinal || state.skipsFinally) {
    stopRun(machine, outcome);
    return;
  }
  state.ending = outcome;
  const earlier = currentRoot(machine);
  if (earlier) machine.reset(earlier);
  const cleanUps = ++state.counts.cleanUps;
  machine.schedule(undefined, plan.finally).era = cleanUpEra(cleanUps);
}

function stopRun(machine: Machine, outcome: Outcome): void {
  const { state } = machine;
  state.outcome = state.cancelled ? { status: 'cancelled', error: state.cancelled } : outcome;
  state.counts.stops++;
  if (state.outcome.status === 'halted') state.counts.halts++;
  if (state.earlyRetry) retryRun(machine, state.earlyRetry);
}

function outcomeOfBody(machine: Machine, body: Frame): Outcome {
  const { state, plan } = machine;
  if (state.cancelled) return { status: 'cancelled', error: state.cancelled };
  if (body.status !== 'completed') {
    const stopped = machine.childrenOf(body).filter((frame) => frame.status === 'failed' && !isSatisfied(frame));
    const blocks = stopped.length > 0 && stopped.every((frame) => machine.step(frame.stepId).onError === 'block');
    const status = body.error?.halts ? 'halted' : blocks && !body.stop ? 'blocked' : 'failed';
    return { status, error: body.error, lastStep: body.error?.stepKey ?? state.currentStep };
  }
  const { action } = plan.body;
  const lastStep =
    action.kind === 'block' ? (lastResult(machine, body, action)?.stepId ?? action.steps.at(-1)?.id) : undefined;
  try {
    return { status: 'completed', output: outputOf(machine, body), lastStep };
  } catch (thrown) {
    const error = clipError({ ...toStepError(thrown, 'output_invalid'), retry: 'manual' as const });
    return { status: plan.output?.kind === 'fields' ? 'blocked' : 'failed', error, lastStep };
  }
}

function outputOf(machine: Machine, body: Frame): Json {
  const { output } = machine.plan;
  if (!output) return body.value ?? null;
  if (output.kind === 'value') return withinLimit(valueAt(machine, body, output.value) ?? null);
  const fields = Object.entries(output.fields);
  const given = presentEntries(fields.map(([name, { value }]) => [name, value && valueAt(machine, body, value)]));
  const { values, problems } = bindFields('output', output.fields, given);
  if (problems.length > 0) throw new StepFailure('output_invalid', problems.join(' '));
  return withinLimit(values);
}

function withinLimit(output: Json): Json {
  const bytes = jsonBytes(output);
  if (bytes <= limits.resultBytes) return output;
  throw new StepFailure('output_too_large', overLimit("The run's output", bytes, limits.resultBytes));
}

/** A cancel lets `finally` finish, unless it is forced. */
export function cancelRun(machine: Machine, reason: string, force: boolean): void {
  const { state } = machine;
  if (state.outcome?.status === 'cancelled') return;
  const place = state.outcome ? {} : { stepKey: state.currentStep };
  const error = clipError({ category: 'cancelled', message: reason });
  state.cancelled ??= { ...error, ...place };
  if (force) state.skipsFinally = true;
  state.transitionsLeft = undefined;
  state.earlyRetry = undefined;
  state.outcome = undefined;
  const root = currentRoot(machine) ?? machine.schedule(undefined, machine.plan.body);
  if (!state.ending || force) machine.interrupt(root, { error, fromAbove: true });
}

export function retryRun(machine: Machine, retry: Retry): void {
  const { state, plan } = machine;
  state.earlyRetry = retry.stop > state.counts.stops ? retry : undefined;
  const body = machine.frame(`/${plan.body.id}`);
  if (!body || !state.outcome || state.cancelled || retry.stop !== state.counts.stops) return;
  state.outcome = undefined;
  state.ending = undefined;
  if (retry.fromStep) rewind(machine, body, retry.fromStep);
  for (const frame of Object.values(state.frames)) {
    const isOfBody = frame.parent === body.key;
    const isOther = isOfBody && retry.stepKey !== undefined && authoredId(frame.stepId) !== retry.stepKey;
    const isOwnWork = retry.leaveChildren && frame.error && stoppedChildren(machine, frame).length === 0;
    frame.held = (frame.status === 'failed' && isOther) || Boolean(isOwnWork && frame !== body);
    if (isOfBody && frame.stepId === retry.stepKey) frame.override = retry.override;
  }
  machine.schedule(undefined, plan.body).leaveChildren = retry.leaveChildren;
}

function rewind(machine: Machine, body: Frame, fromStep: string): void {
  const { action } = machine.plan.body;
  const steps = action.kind === 'block' ? action.steps : [];
  const start = steps.findIndex(({ id }) => id === fromStep);
  // A loop that began before that step keeps the pass which its earlier steps are in.
  const begun = new Set(steps.slice(0, start).map(({ corridor }) => corridor));
  for (const step of steps.slice(start)) {
    const frame = machine.sibling(body, step.id);
    if (frame) machine.reset(frame);
    if (step.corridor && !begun.has(step.corridor)) delete machine.state.loops[`/${step.corridor}`];
  }
  body.era = rewindEra(++machine.state.counts.rewinds);
}
