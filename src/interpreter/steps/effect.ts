import type { EffectRequest, EffectResult, NextTurn } from '../effect.js';
import { environmentOf, idempotencyKeyOf } from '../environment.js';
import { evaluateAroundSealed, literal } from '../expression.js';
import { type StepError, StepFailure } from '../failure.js';
import type { JsonObject } from '../json.js';
import { limits } from '../limits.js';
import type { Machine } from '../machine.js';
import type { ActionOf } from '../plan.js';
import { shownArgs } from '../shown-args.js';
import { attemptRef, type Frame, placeRef } from '../state.js';
import type { Ending, StepKind } from './step-kind.js';
import { closeWait, openWait, takeSettlement } from './wait.js';

/** `next` is the turn that follows the pause under way. */
type Progress = { turn: number; running?: string; wait?: { waitId: string; round: string }; next?: NextTurn };

export const effect: StepKind<ActionOf<'effect'>> = {
  start(machine, frame, action) {
    if (machine.state.options.mockOnly) {
      const message = `mockOnly is set, and the step "${frame.stepId}" has no mock. Add one to mocks.`;
      throw new StepFailure('mock_missing', message, { retry: 'never' });
    }
    frame.progress = { turn: 0 };
    const args =
      evaluateAroundSealed(frame.override?.args ?? action.args, environmentOf(machine, frame)) ?? literal({});
    const { repeatSafe } = action;
    request(machine, frame, { effect: action.effect, args, repeatSafe, summary: machine.label(frame) });
    return { input: shownArgs(args) };
  },

  hear(machine, frame, _action, news) {
    const progress = frame.progress as Progress;
    if (news.type === 'effect') return takeResult(machine, frame, news.result);
    if (news.type === 'wait') {
      if (!takeSettlement(machine, news, progress.wait?.round)) return undefined;
      progress.wait = undefined;
      machine.clearTimers(frame, 'sleep');
      return news.error ? { error: news.error } : takeTurn(machine, frame, news.delivery);
    }
    if (!progress.wait) return takeTurn(machine, frame);
    closeWait(machine, frame, 'timed_out', progress.wait);
    return undefined;
  },

  stop(machine, frame) {
    const { running, wait } = frame.progress as Progress;
    if (running) machine.commands.push({ type: 'stopEffect', ref: running });
    if (wait) closeWait(machine, frame, 'cancelled', wait);
    return Boolean(running ?? wait);
  },
};

type Call = Pick<EffectRequest, 'effect' | 'args' | 'repeatSafe' | 'summary' | 'resumedWith'>;

function request(machine: Machine, frame: Frame, call: Call): void {
  const progress = frame.progress as Progress;
  const turn = progress.turn === 0 ? '' : `/${progress.turn}`;
  const ref = attemptRef(frame) + turn;
  // The turns of a new attempt are new calls, however alike their numbers.
  const idempotencyKey = idempotencyKeyOf(machine, frame) + (turn && `#${frame.attempt}${frame.take}${turn}`);
  const timeoutMs = frame.deadline && Math.max(1, frame.deadline - machine.now);
  const full = { ...call, ...machine.placeOf(frame), ref, attempt: frame.attempt, idempotencyKey, timeoutMs };
  progress.running = ref;
  machine.state.effects[`/${ref}`] = { key: frame.key, request: full };
  machine.commands.push({ type: 'runEffect', request: full });
}

function takeResult(machine: Machine, frame: Frame, result: EffectResult): Ending | undefined {
  const progress = frame.progress as Progress;
  progress.running = undefined;
  if (result.status !== 'continues') {
    frame.meta = result.meta;
    if (result.status === 'failed') return { error: withinReach(result.error), partial: result.value };
    frame.evidence = result.evidence;
    return { raw: result.value };
  }
  progress.next = result;
  const { until, wait } = result.pause ?? {};
  if (frame.stop || (until === undefined && !wait)) return takeTurn(machine, frame);
  if (frame.deadline) machine.setTimer(frame, 'timeout', frame.deadline);
  if (until !== undefined) machine.setTimer(frame, 'sleep', until);
  if (wait) {
    const round = `${attemptRef(frame)}/${progress.turn}`;
    progress.wait = { waitId: wait.gate ? round : placeRef(frame), round };
    openWait(machine, frame, { ...wait, ...progress.wait, recurs: !wait.gate });
  }
  return undefined;
}

/** The other side names the wait, and some send a timestamp where seconds are meant. */
function withinReach(error: StepError): StepError {
  if ((error.retryAfterMs ?? 0) <= limits.retryAfterMs) return error;
  const message = `${error.message} It asks for a wait of more than a day, so no automatic retry follows.`;
  return { ...error, message, retry: error.retry ?? 'manual', retryAfterMs: undefined };
}

function takeTurn(machine: Machine, frame: Frame, resumedWith?: JsonObject): Ending | undefined {
  const progress = frame.progress as Progress;
  if (frame.stop) return { error: frame.stop.error };
  if (!progress.next) return undefined;
  const { effect, args, repeatSafe, summary } = progress.next;
  progress.next = undefined;
  progress.turn++;
  const call = { effect, args: literal(args), repeatSafe, summary: `${machine.label(frame)}: ${summary}`, resumedWith };
  request(machine, frame, call);
  return undefined;
}
