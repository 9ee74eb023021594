import { isEnded } from '../../interpreter/state.js';
import { latestAttempt } from '../../store/attempts.js';
import { appendEvents } from '../../store/events.js';
import { requestStop } from '../../store/journal.js';
import { sendMessage } from '../../store/outbox.js';
import { liveStatuses } from '../../store/run-search.js';
import { requestCancel } from '../../store/run-transitions.js';
import { childrenOf, summaryOf } from '../../store/runs.js';
import { actorOf } from '../actors.js';
import { Refusal } from '../refusal.js';
import { once, type Request } from '../requests.js';
import type { Service } from '../service.js';
import { requireLockedRun } from './lookup.js';
import { requireAttemptNumber } from './retry-rules.js';

type Who = { runId: string; actorHandle?: string; reason?: string };

/** `force` also stops `finally`. Gives whether the run had yet to end. */
export async function cancelRun(
  service: Service,
  request: Request,
  cancel: Who & { cascade?: boolean; force?: boolean },
): Promise<boolean> {
  const { result } = await once(service, request, async (tx) => {
    const run = await requireLockedRun(tx, cancel.runId);
    const live = childrenOf(tx.db, run.id).where('status', 'in', liveStatuses).limit(1);
    const child = cancel.cascade === false && (await live.executeTakeFirst());
    if (child) {
      throw new Refusal(
        'run_active',
        `The child run ${child.id} is ${child.status}. Leave out \`cascade: false\`, or cancel the children first.`,
      );
    }
    const actor = await actorOf(tx.db, request.caller, cancel.actorHandle);
    const wasOpen = !isEnded(run.status) || run.status === 'cancelled';
    await requestCancel(tx, run, { actor, reason: cancel.reason ?? `Cancelled by ${actor}.`, force: cancel.force });
    return wasOpen;
  });
  return result;
}

/** Stops one running command. Its step then follows its failure policy. */
export async function cancelCommand(
  service: Service,
  request: Request,
  cancel: Who & { stepKey: string; expectedAttempt: number },
): Promise<void> {
  const { stepKey, expectedAttempt, reason } = cancel;
  await once(service, request, async (tx) => {
    const run = await requireLockedRun(tx, cancel.runId);
    const latest = await latestAttempt(tx.db, run.id, stepKey);
    requireAttemptNumber(latest, expectedAttempt);
    if (latest?.kind !== 'command' || latest.status !== 'running') {
      const state = latest ? `a ${latest.status} ${latest.kind} step` : 'not a step that has started';
      throw new Refusal(
        'invalid_request',
        `Only a running command can be stopped alone, and "${stepKey}" is ${state}. Leave out stepKey to cancel the run.`,
      );
    }
    const actor = await actorOf(tx.db, request.caller, cancel.actorHandle);
    const message = `The command was stopped by ${actor}${reason ? `: ${reason}` : '.'}`;
    await requestStop(tx, { runId: run.id, ref: latest.ref }, { category: 'cancelled', message, retry: 'manual' });
    const detail = { payload: { actor, reason: reason ?? null } };
    await appendEvents(tx, run, [
      { type: 'cancel_requested', stepKey: latest.stepKey, attemptRef: latest.ref, detail },
    ]);
    return run.id;
  });
}

/** Lets a paused test run start one more step. Any other run needs no help, and is left alone. */
export async function advanceRun(service: Service, request: Request, runId: string): Promise<void> {
  await once(service, request, async (tx) => {
    const run = await requireLockedRun(tx, runId);
    if (summaryOf(run).paused) await sendMessage(tx, run, { type: 'advance' });
    return runId;
  });
}
