import { valueAt } from '../environment.js';
import { isJsonObject } from '../json.js';
import type { Machine } from '../machine.js';
import type { WaitAction } from '../plan.js';
import type { CloseWait, OpenWait, WaitMessage } from '../protocol.js';
import { attemptRef, type Frame, placeRef } from '../state.js';
import type { StepKind } from './step-kind.js';

export const wait: StepKind<WaitAction> = {
  waits: true,

  start(machine, frame, action) {
    const details = action.gate && valueAt(machine, frame, action.gate);
    const gate = isJsonObject(details) ? details : undefined;
    const authorizedHandles = action.authorizedHandles && valueAt(machine, frame, action.authorizedHandles);
    const { outcomes } = action;
    openWait(machine, frame, { waitId: placeRef(frame), round: attemptRef(frame), outcomes, authorizedHandles, gate });
    const references = action.references && valueAt(machine, frame, action.references);
    return { input: gate ?? { outcomes, ...(references && { references }) } };
  },

  hear(machine, frame, _action, news) {
    if (news.type !== 'wait' || !takeSettlement(machine, news, attemptRef(frame))) return undefined;
    if (!news.delivery) return { error: news.error ?? { category: 'cancelled', message: 'The wait was closed.' } };
    const { outcome, by, comment } = news.delivery;
    frame.evidence = { outcome, ...(by && { by }), ...(comment && { comment }) };
    return { raw: news.delivery };
  },

  stop(machine, frame) {
    closeWait(machine, frame, frame.stop?.error.category === 'timeout' ? 'timed_out' : 'cancelled');
    return true;
  },

  prepareRetry(machine, frame) {
    machine.commands.push({ type: 'expectWait', waitId: placeRef(frame) });
  },
};

type Opening = Pick<OpenWait, 'waitId' | 'round' | 'outcomes' | 'authorizedHandles' | 'gate' | 'recurs'>;

export function openWait(machine: Machine, frame: Frame, opening: Opening): void {
  machine.state.waits[`/${opening.waitId}`] = { key: frame.key, kind: opening.gate ? 'gate' : 'callback' };
  machine.commands.push({ type: 'openWait', ...machine.placeOf(frame), ...opening });
}

/** The store decides between this and a delivery, and answers with a message either way. */
export function closeWait(
  machine: Machine,
  frame: Frame,
  as: CloseWait['as'],
  { waitId, round } = { waitId: placeRef(frame), round: attemptRef(frame) },
): void {
  machine.commands.push({ type: 'closeWait', ...machine.placeOf(frame), waitId, round, as });
}

/** False for news of an earlier round. */
export function takeSettlement(machine: Machine, news: WaitMessage, round: string | undefined): boolean {
  if (news.round !== round) return false;
  delete machine.state.waits[`/${news.waitId}`];
  return true;
}
