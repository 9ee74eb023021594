import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import type { Attempt, Change } from '../interpreter/protocol.js';
import { initialState, isEnded, isStopped, type RunState } from '../interpreter/state.js';
import { recordAttempts } from '../store/attempts.js';
import { requestStop } from '../store/journal.js';
import { decode } from '../store/json-text.js';
import { leaveOutbox, messagesAfter } from '../store/outbox.js';
import { getRevision } from '../store/revisions.js';
import { applySummary, requestCancel, saveState } from '../store/run-transitions.js';
import { lockRun, runValues, summaryOf, updateRun } from '../store/runs.js';
import type { Store, Tx } from '../store/store.js';
import type { RunRow } from '../store/tables.js';
import { expectWait } from '../store/waits.js';
import { cancelChild, startChild } from './child-changes.js';
import type { Closed, Loaded, Report, Startable, Synced } from './contract.js';
import { type RawSignal, receiveSignal } from './signals.js';
import { closeWait, openWait } from './wait-changes.js';

/** A run, and the Temporal execution that asks on its behalf. */
export type Execution = { runId: string; executionId: string };

const superseded: Closed = {
  is: 'superseded',
  reason:
    'Holdfast did not start this execution, or has replaced it, so it runs nothing. Use `holdfast retry` or `rerun`.',
};

export function scratchDirOf(home: string, runId: string): string {
  return join(home, 'work', 'runs', runId);
}

export async function loadRun(
  store: Store,
  home: string,
  { runId, executionId }: Execution,
  claim: { runId: string; epoch: number; continuedFrom?: string },
): Promise<Loaded | Closed> {
  const loaded = await store.write(async (tx): Promise<Loaded | Closed> => {
    const run = claim.runId === runId ? await lockRun(tx, runId) : undefined;
    const mayTake = run?.executionId === executionId || run?.executionId === (claim.continuedFrom ?? null);
    if (!run || run.epoch !== claim.epoch || !mayTake) return superseded;
    if (isEnded(run.status)) return { is: 'ended', summary: summaryOf(run) };
    const status = run.status === 'pending' ? 'running' : run.status;
    await updateRun(tx, run, { executionId, reportedAtLength: 0, status, startedAt: run.startedAt ?? tx.now });
    const state = await stateOf(tx, run, home);
    const messages = await messagesAfter(tx.db, runId, state.lastMessage);
    if (messages.length === 0) await leaveOutbox(tx, run);
    return { is: 'loaded', plan: (await getRevision(tx.db, run.revisionId)).plan, state, messages };
  });
  if (loaded.is === 'loaded' && loaded.plan.usesScratchDir) await mkdir(loaded.state.run.dir, { recursive: true });
  return loaded;
}

async function stateOf(tx: Tx, run: RunRow, home: string): Promise<RunState> {
  const { state, inputs, options } = await runValues(tx.db, run.id, ['state', 'inputs', 'options']);
  if (state) return decode(state);
  const { id, rootId, actor, createdAt: startedAt } = run;
  const scope = {
    taskKey: run.taskKey ?? undefined,
    projectKey: run.projectKey ?? undefined,
    contextRef: run.contextRef ?? undefined,
  };
  return initialState(
    { id, rootId, actor, startedAt, ...scope, dir: scratchDirOf(home, id) },
    decode(inputs),
    decode(options),
  );
}

/**
 * Temporal repeats every local activity of a task that it discards, perhaps with events in another order. So each change
 * is safe to repeat, and the first report of an end is final: a later report is answered with it.
 */
export function syncRun(store: Store, { runId, executionId }: Execution, report: Report): Promise<Synced | Closed> {
  return store.write(async (tx) => {
    const run = await lockRun(tx, runId);
    if (run?.executionId !== executionId) return superseded;
    if (isEnded(run.status)) return { is: 'ended', summary: summaryOf(run) };
    const { summary, historyLength } = report;

    const children = await applyChanges(tx, run, report.changes);
    for (const signal of report.signals) await receiveSignal(tx, run, signal, summary.era);
    if (report.cancelRequested) await requestCancel(tx, run, { reason: 'Cancelled in Temporal.' });
    const messages = await messagesAfter(tx.db, runId, report.lastMessage);
    tx.toNudge.delete(runId);

    const isCurrent = historyLength >= run.reportedAtLength;
    if (report.state && isCurrent) await saveState(tx, run, report.state);
    // A run does not stop with a message unread: it may be a cancel that has been acknowledged.
    const isPremature = messages.length > 0 && isStopped(summary.status);
    // It may have left one wait for the next without ever being seen to run.
    const waitsAnew = summary.status === 'waiting' && report.changes.some(({ type }) => type === 'attempt');
    const more = { reportedAtLength: historyLength, ...(waitsAnew && { statusSince: tx.now }) };
    if (isCurrent && !isPremature) await applySummary(tx, run, summary, more);
    if (isEnded(run.status)) return { is: 'ended', summary: summaryOf(run) };
    if (isCurrent && messages.length === 0) await leaveOutbox(tx, run);
    return { is: 'synced', messages, children, isCurrent, isHistoryLong: report.isHistoryLong };
  });
}

export function saveLastSignals(store: Store, { runId, executionId }: Execution, signals: RawSignal[]): Promise<void> {
  return store.write(async (tx) => {
    const run = await lockRun(tx, runId);
    // A run that has been retried has no execution until this one has closed.
    if (!run || (run.executionId ?? executionId) !== executionId) return;
    for (const signal of signals) await receiveSignal(tx, run, signal, summaryOf(run).era);
  });
}

async function applyChanges(tx: Tx, run: RunRow, changes: Change[]): Promise<Startable[]> {
  const children: Startable[] = [];
  let attempts: Attempt[] = [];
  for (const change of changes) {
    if (change.type === 'attempt') {
      attempts.push(change.attempt);
      continue;
    }
    await recordAttempts(tx, run, attempts);
    attempts = [];
    const child = await applyChange(tx, run, change);
    if (child) children.push(startableOf(child));
  }
  await recordAttempts(tx, run, attempts);
  return children;
}

function startableOf({ id, rootId, epoch, workflowKey, version, name, contextRef }: RunRow): Startable {
  return { id, rootId, epoch, workflowKey, version, name, contextRef };
}

async function applyChange(
  tx: Tx,
  run: RunRow,
  change: Exclude<Change, { type: 'attempt' }>,
): Promise<RunRow | undefined> {
  if (change.type === 'startChild') return startChild(tx, run, change);
  if (change.type === 'cancelChild') await cancelChild(tx, run, change.childRef, change);
  else if (change.type === 'openWait') await openWait(tx, run, change);
  else if (change.type === 'closeWait') await closeWait(tx, run, change);
  else if (change.type === 'expectWait') await expectWait(tx, run, change.waitId);
  else
    await requestStop(
      tx,
      { runId: run.id, ref: change.ref },
      { category: 'cancelled', message: 'The step was stopped.' },
    );
  return undefined;
}
