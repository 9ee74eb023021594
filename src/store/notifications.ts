import type { RunSummary } from '../interpreter/protocol.js';
import { newId } from './ids.js';
import { decodeIfAny } from './json-text.js';
import type { Tx } from './store.js';
import type { RunRow, WaitRow } from './tables.js';

/** A message that is owed to `notify.url`. Whether anybody wants it is decided when it is sent. */
export interface NotificationRow {
  id: string;
  /** Null for a tick that started no run, which has `schedule` instead. */
  runId: string | null;
  schedule: string | null;
  event: 'failed' | 'blocked' | 'approval' | 'completed';
  status: string;
  step: string | null;
  category: string | null;
  /** The opening of the gate. */
  round: string | null;
  attempts: number;
  dueAt: number;
}

/** A child's stop is its parent's business: it climbs to the top, or is dealt with on the way. */
export async function noteStop(tx: Tx, run: RunRow, { status, error }: RunSummary): Promise<void> {
  const event = status === 'halted' ? 'blocked' : status;
  if (event !== 'failed' && event !== 'blocked' && event !== 'completed') return;
  if (run.parentId && !decodeIfAny(run.parentStep)?.detached) return;
  const step = error?.path ?? error?.stepKey;
  await note(tx, { runId: run.id, event, status: event, step, category: error?.category });
}

export function noteGate(tx: Tx, { runId, path, round }: WaitRow): Promise<void> {
  return note(tx, { runId, event: 'approval', status: 'waiting', step: path, round });
}

export function noteFailedTick(tx: Tx, schedule: string, category: string): Promise<void> {
  return note(tx, { schedule, event: 'failed', status: 'failed', category });
}

async function note(
  tx: Tx,
  facts: Pick<NotificationRow, 'event' | 'status'> & Partial<NotificationRow>,
): Promise<void> {
  await tx.db
    .insertInto('notifications')
    .values({ ...facts, id: newId(), attempts: 0, dueAt: tx.now })
    .execute();
}

/** No other process gets the same ones for `holdMs`. Each taking counts as an attempt. */
export async function takeDueNotifications(tx: Tx, limit: number, holdMs: number): Promise<NotificationRow[]> {
  await tx.lock('notifications');
  const due = tx.db.selectFrom('notifications').select('id').where('dueAt', '<=', tx.now).orderBy('dueAt').limit(limit);
  return tx.db
    .updateTable('notifications')
    .set((row) => ({ dueAt: tx.now + holdMs, attempts: row('attempts', '+', 1) }))
    .where('id', 'in', due)
    .returningAll()
    .execute();
}

/** Without a delay it is done with. */
export async function releaseNotification(tx: Tx, id: string, retryInMs?: number): Promise<void> {
  if (retryInMs === undefined) await tx.db.deleteFrom('notifications').where('id', '=', id).execute();
  else
    await tx.db
      .updateTable('notifications')
      .set({ dueAt: tx.now + retryInMs })
      .where('id', '=', id)
      .execute();
}

export async function dropUnwantedNotifications(tx: Tx, wanted: NotificationRow['event'][]): Promise<void> {
  const all = tx.db.deleteFrom('notifications');
  await (wanted.length > 0 ? all.where('event', 'not in', wanted) : all).execute();
}
