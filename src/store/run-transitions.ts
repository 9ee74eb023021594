import type { StepError } from '../interpreter/failure.js';
import { abridged } from '../interpreter/json.js';
import type { Attempt, RunSummary } from '../interpreter/protocol.js';
import { isEnded, isStopped, type Outcome, type Retry, type RunState, shownStatus } from '../interpreter/state.js';
import { attemptsOf, recordAttempts } from './attempts.js';
import { appendEvents } from './events.js';
import { effectsOf, requestStop } from './journal.js';
import { decode, decodeIfAny, encode, encodeIfAny } from './json-text.js';
import { noteStop } from './notifications.js';
import { leaveOutbox, sendMessage } from './outbox.js';
import { childrenOf, findRun, runValues, slotOf, summaryOf, updateRun } from './runs.js';
import type { Tx } from './store.js';
import type { RunRow } from './tables.js';
import { cancelOpenWaits } from './waits.js';

/* What a change of status entails. The run's tree is locked throughout. */

/** Takes in where the interpreter says that the run stands. */
export async function applySummary(
  tx: Tx,
  run: RunRow,
  summary: RunSummary,
  more: Partial<RunRow> = {},
): Promise<void> {
  const { status, output, error } = summary;
  const isNewStop = isStopped(status) && (status !== run.status || summary.stops !== summaryOf(run).stops);
  const expiresAt = run.retentionMs === null ? null : tx.now + run.retentionMs;
  await updateRun(tx, run, {
    ...more,
    status,
    category: error?.category ?? null,
    summary: encode({ ...summary, output: output && abridged(output, 1024) }),
    ...(isEnded(status) && { slot: null, endedAt: tx.now, expiresAt }),
  });
  if (!isNewStop) return;

  await reconcileWithJournal(tx, run, error ?? { category: 'cancelled', message: 'The run ended.' });
  const detail = error && { payload: { category: error.category, message: error.message } };
  const type = `workflow_${shownStatus(status)}`;
  const identity = `${summary.stops}`;
  const { stepKey, attemptRef, category } = error ?? {};
  await appendEvents(tx, run, [{ type, identity, stepKey, attemptRef, detail, logged: { category } }]);
  await noteStop(tx, run, summary);
  if (isEnded(status)) {
    await cancelOpenWaits(tx, run);
    await leaveOutbox(tx, run);
  }
  if (status === 'completed' || status === 'cancelled') {
    const values = tx.db.updateTable('runValues').set({ output: encodeIfAny(output), state: null });
    await values.where('runId', '=', run.id).execute();
    await tx.db.deleteFrom('messages').where('runId', '=', run.id).execute();
    await cancelChildren(tx, run, { reason: `Its parent run ${run.id} is ${status}.` });
  }
  await tellParent(tx, run);
}

export async function saveState(tx: Tx, run: RunRow, state: RunState | undefined): Promise<void> {
  await tx.db
    .updateTable('runValues')
    .set({ state: encodeIfAny(state) })
    .where('runId', '=', run.id)
    .execute();
}

/** A stopped run shows every effect that started, also one that its interpreter never heard back from. */
async function reconcileWithJournal(tx: Tx, run: RunRow, cause: StepError): Promise<void> {
  const stop = { category: cause.category, message: cause.message };
  const unreported = await effectsOf(tx.db, run.id)
    .leftJoin('attempts', (join) =>
      join.on('attempts.runId', '=', run.id).onRef('attempts.ref', '=', 'effects.attemptRef'),
    )
    .select(['effects.ref', 'effects.attemptRef', 'call', 'result', 'effects.startedAt', 'effects.endedAt'])
    .where('attempts.endedAt', 'is', null)
    .orderBy('effects.startedAt')
    .execute();
  const attempts: Attempt[] = [];
  for (const { ref, attemptRef, call, startedAt, endedAt, ...row } of unreported) {
    if (!call || !attemptRef) continue;
    const result = decodeIfAny(row.result);
    if (!result) await requestStop(tx, { runId: run.id, ref }, stop);
    const { effect: kind, ...place } = decode(call);
    const ending =
      result?.status === 'succeeded'
        ? { status: 'completed' as const, output: result.value }
        : result?.status === 'failed'
          ? { status: 'failed' as const, output: result.value, error: result.error }
          : { status: 'cancelled' as const, error: stop };
    attempts.push({
      ...place,
      ...ending,
      attemptRef,
      kind,
      name: place.stepKey,
      startedAt,
      endedAt: endedAt ?? tx.now,
    });
  }
  await recordAttempts(tx, run, attempts);
  const open = attemptsOf(tx.db, run.id).select('ref').where('endedAt', 'is', null);
  const close = tx.db.updateTable('attempts').set({ status: 'cancelled', endedAt: tx.now, error: encode(stop) });
  await close.where('runId', '=', run.id).where('ref', 'in', open).execute();
}

/** Tells the parent how a stopped run stands. */
export async function tellParent(tx: Tx, run: RunRow): Promise<void> {
  const { status, error, stops } = summaryOf(run);
  const parent = run.parentId ? await findRun(tx.db, run.parentId) : undefined;
  if (!parent || !run.parentRef || !run.parentStep || !isStopped(status)) return;
  const { stepKey, attemptRef, detached } = decode(run.parentStep);
  const detail = { childRunUlid: run.id, payload: { status } };
  const event = { type: `child_run_${status}`, identity: `${run.id} ${stops}`, stepKey, attemptRef, detail };
  await appendEvents(tx, parent, [event]);
  if (detached || isEnded(parent.status)) return;
  const outcome: Outcome = { status, error, output: decodeIfAny((await runValues(tx.db, run.id, ['output'])).output) };
  const news = { childRef: run.parentRef, runId: run.id, stop: stops, outcome, cleanedUp: hasCleanedUp(run) };
  await sendMessage(tx, parent, { type: 'child', ...news });
}

/** Whether a retry would go on in a run whose `finally` has run: this one, or a child that stopped it. */
export function hasCleanedUp(run: RunRow): boolean {
  const { cleanedUp, stoppedByChild } = summaryOf(run);
  return cleanedUp === true || stoppedByChild === 'cleaned_up';
}

export type CancelRequest = { reason: string; actor?: string; force?: boolean };

/** A run that has ended stays as it is, though what it left open is cancelled. */
export async function requestCancel(tx: Tx, run: RunRow, { reason, actor, force }: CancelRequest): Promise<void> {
  if (isEnded(run.status)) return cancelChildren(tx, run, { reason, force }, true);
  if (run.cancelRequested && !force) return;
  await updateRun(tx, run, { cancelRequested: 1 });
  await appendEvents(tx, run, [{ type: 'cancel_requested', detail: { payload: { reason, actor: actor ?? null } } }]);
  await sendMessage(tx, run, { type: 'cancel', reason, force });
  // A step that an earlier cancel is stopping does not ask its child again.
  if (force) await cancelChildren(tx, run, { reason, force }, true);
}

/** A detached child outlives a parent that completes. */
async function cancelChildren(
  tx: Tx,
  run: RunRow,
  cancel: CancelRequest,
  detachedToo = run.status !== 'completed',
): Promise<void> {
  const open = await childrenOf(tx.db, run.id).where('status', 'not in', ['completed', 'cancelled']).execute();
  for (const child of open) {
    if (detachedToo || !decodeIfAny(child.parentStep)?.detached) await requestCancel(tx, child, cancel);
  }
}

/** Sets a blocked, halted or failed run going again. A failed one gets a new execution, from its stored state. */
export async function reopenRun(
  tx: Tx,
  run: RunRow,
  retry: Omit<Retry, 'type' | 'stop'>,
  by: { actor: string; reason?: string },
): Promise<void> {
  const summary = summaryOf(run);
  const newExecution = { epoch: run.epoch + 1, executionId: null, slot: slotOf(run), endedAt: null, expiresAt: null };
  await updateRun(tx, run, {
    ...(run.status === 'failed' && newExecution),
    status: 'running',
    category: null,
    summary: encode({ ...summary, error: undefined }),
  });
  const payload = { actor: by.actor, reason: by.reason ?? null, fromStep: retry.fromStep ?? null };
  const stepKey = retry.fromStep ?? retry.stepKey ?? summary.error?.stepKey;
  await appendEvents(tx, run, [{ type: 'step_retried', stepKey, detail: { payload } }]);
  await sendMessage(tx, run, { ...retry, type: 'retry', stop: summary.stops });
}

/** Ends a run whose Temporal execution is gone. With no state to start from, it cannot be retried. */
export async function closeLostRun(tx: Tx, run: RunRow, message: string): Promise<void> {
  const summary = summaryOf(run);
  const error = { category: 'terminated', message, retry: 'never' as const, stepKey: summary.currentStep };
  await saveState(tx, run, undefined);
  await applySummary(tx, run, { ...summary, status: 'failed', error, waitingOn: [], stops: summary.stops + 1 });
  await cancelChildren(tx, run, { reason: `Its parent run ${run.id} was terminated.` });
}
