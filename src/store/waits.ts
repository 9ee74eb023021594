import type { StepError } from '../interpreter/failure.js';
import type { CloseWait, OpenWait, WaitMessage } from '../interpreter/protocol.js';
import { appendEvents } from './events.js';
import { decode, encode, encodeIfAny } from './json-text.js';
import { noteGate } from './notifications.js';
import { sendMessage } from './outbox.js';
import { lockRun } from './runs.js';
import type { Db, Tx } from './store.js';
import type { DeliveryRow, RunRow, WaitRow } from './tables.js';

/* The run is locked throughout, which makes each read and write below one compare-and-set. */

export function waitsOf(db: Db, runId: string) {
  return db.selectFrom('waits').selectAll().where('runId', '=', runId);
}

export function findRound(db: Db, runId: string, round: string): Promise<WaitRow | undefined> {
  return waitsOf(db, runId).where('round', '=', round).executeTakeFirst();
}

export function latestOpening(db: Db, runId: string, waitId: string): Promise<WaitRow | undefined> {
  return waitsOf(db, runId).where('waitId', '=', waitId).orderBy('opening', 'desc').limit(1).executeTakeFirst();
}

export function deliveriesOf(db: Db, runId: string, waitId: string) {
  return db.selectFrom('deliveries').selectAll().where('runId', '=', runId).where('waitId', '=', waitId);
}

/** Those that no wait has used yet, oldest first. */
export function keptDeliveries(db: Db, runId: string, waitId: string) {
  return deliveriesOf(db, runId, waitId).where('round', 'is', null).orderBy('receivedAt').orderBy('id');
}

type Opening = Omit<OpenWait, 'type' | 'authorizedHandles'> & { authorizedHandles?: string[] };

export async function insertWait(
  tx: Tx,
  run: RunRow,
  opening: Opening,
  status: 'waiting' | 'skipped',
): Promise<WaitRow> {
  const { waitId, round, stepKey, path, attemptRef, gate } = opening;
  const wait: WaitRow = {
    runId: run.id,
    rootId: run.rootId,
    waitId,
    round,
    stepKey,
    path,
    attemptRef,
    status,
    opening: ((await latestOpening(tx.db, run.id, waitId))?.opening ?? 0) + 1,
    kind: gate ? 'gate' : 'callback',
    outcomes: encode(opening.outcomes),
    authorizedHandles: encodeIfAny(opening.authorizedHandles),
    gate: encodeIfAny(gate),
    recurs: Number(opening.recurs ?? false),
    settlement: null,
    openedAt: tx.now,
    closedAt: null,
  };
  await tx.db.insertInto('waits').values(wait).execute();
  if (status === 'waiting') {
    const detail = { round, payload: { kind: wait.kind, outcomes: opening.outcomes } };
    await appendEvents(tx, run, [{ type: 'wait_started', stepKey, attemptRef, detail }]);
    if (gate) await noteGate(tx, wait);
  }
  return wait;
}

/** Closes an open wait and tells its run. */
export async function settleWait(
  tx: Tx,
  run: RunRow,
  wait: WaitRow,
  status: 'resolved' | CloseWait['as'],
  how: Pick<WaitMessage, 'delivery' | 'error'> = {},
): Promise<void> {
  const { waitId, round, stepKey, attemptRef } = wait;
  const message: WaitMessage = { type: 'wait', waitId, round, ...how };
  const update = tx.db.updateTable('waits').set({ status, closedAt: tx.now, settlement: encode(message) });
  await update.where('runId', '=', run.id).where('round', '=', round).execute();
  await appendEvents(tx, run, [{ type: `wait_${status}`, stepKey, attemptRef, detail: { round } }]);
  await sendMessage(tx, run, message);
}

export async function useDelivery(tx: Tx, run: RunRow, wait: WaitRow, delivery: DeliveryRow): Promise<void> {
  const { round, stepKey, attemptRef, waitId } = wait;
  const update = tx.db.updateTable('deliveries').set({ round }).where('runId', '=', run.id);
  await update.where('waitId', '=', waitId).where('id', '=', delivery.id).execute();
  const body = decode(delivery.body);
  const { outcome, by = null, comment = null } = body;
  const type = {
    callback: 'callback_received',
    signal: 'callback_received',
    decision: 'gate_decided',
    override: 'wait_overridden',
  }[delivery.kind];
  const detail = { round, inputUlid: delivery.id, payload: { outcome, kind: delivery.kind, actor: by, comment } };
  await appendEvents(tx, run, [{ type, stepKey, attemptRef, detail }]);
  await settleWait(tx, run, wait, 'resolved', { delivery: body });
}

export async function expectWait(tx: Tx, run: RunRow, waitId: string): Promise<void> {
  const update = tx.db.updateTable('waits').set({ recurs: 1 }).where('runId', '=', run.id);
  await update.where('waitId', '=', waitId).where('status', '!=', 'waiting').execute();
}

/** Closes the gates that an effect opened while it ran. */
export async function cancelWaitsOfAttempt(
  tx: Tx,
  runId: string,
  attemptRef: string,
  error?: StepError,
): Promise<void> {
  const run = await lockRun(tx, runId);
  if (!run) return;
  const open = waitsOf(tx.db, runId).where('attemptRef', '=', attemptRef).where('status', '=', 'waiting');
  for (const wait of await open.execute()) await settleWait(tx, run, wait, 'cancelled', { error });
}

export async function cancelOpenWaits(tx: Tx, run: RunRow): Promise<void> {
  const update = tx.db.updateTable('waits').set({ status: 'cancelled', closedAt: tx.now });
  await update.where('runId', '=', run.id).where('status', '=', 'waiting').execute();
}
