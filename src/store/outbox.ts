import { sql } from 'kysely';
import type { Message } from '../interpreter/protocol.js';
import { decode, encode } from './json-text.js';
import type { Db, Tx } from './store.js';
import type { RunRow } from './tables.js';

/** How long an entry is left to whoever made it, before the reconciler sends it too. */
const resendAfterMs = 2000;
/** Temporal keeps what it has accepted. While no worker is up, each further signal only lengthens the history. */
const remindAfterMs = 10 * 60 * 1000;

const batch = { messages: 64, chars: 16 * 1024 * 1024 };

type Addressee = Pick<RunRow, 'id' | 'rootId'>;

/** Has Temporal start the run, or wake it, until the run confirms that it has read everything. */
export async function enterOutbox(tx: Tx, run: Addressee): Promise<void> {
  const entry = { runId: run.id, rootId: run.rootId, dueAt: tx.now + resendAfterMs };
  const insert = tx.db.insertInto('outbox').values(entry);
  await insert.onConflict((conflict) => conflict.column('runId').doUpdateSet({ dueAt: entry.dueAt })).execute();
  tx.toNudge.add(run.id);
}

export async function leaveOutbox(tx: Tx, run: Addressee): Promise<void> {
  const { numDeletedRows } = await tx.db.deleteFrom('outbox').where('runId', '=', run.id).executeTakeFirst();
  if (numDeletedRows > 0) tx.changed.add(run.rootId);
}

/** The run must be locked. Messages stay until it ends, since Temporal may repeat the task that read them. */
export async function sendMessage(tx: Tx, run: Addressee, message: Message): Promise<void> {
  const latest = tx.db.selectFrom('messages').select('seq').where('runId', '=', run.id).orderBy('seq', 'desc').limit(1);
  const seq = ((await latest.executeTakeFirst())?.seq ?? 0) + 1;
  await tx.db
    .insertInto('messages')
    .values({ runId: run.id, seq, body: encode(message) })
    .execute();
  await enterOutbox(tx, run);
}

export type NumberedMessage = { seq: number; message: Message };

/** The next batch: one message, and more while they are few and small. A child's outcome can be 8 MiB. */
export async function messagesAfter(db: Db, runId: string, seq: number): Promise<NumberedMessage[]> {
  const unread = db.selectFrom('messages').where('runId', '=', runId).where('seq', '>', seq).orderBy('seq');
  const sizes = await unread.select(sql<number>`length(body)`.as('chars')).limit(batch.messages).execute();
  if (sizes.length === 0) return [];
  while (sizes.length > 1 && sizes.reduce((total, { chars }) => total + chars, 0) > batch.chars) sizes.pop();
  const rows = await unread.selectAll().limit(sizes.length).execute();
  return rows.map((row) => ({ seq: row.seq, message: decode(row.body) }));
}

/** Takes the entries that are due, and puts their next turn off, so that processes do not all send the same ones. */
export function takeDue(tx: Tx, limit: number): Promise<OutboxEntry[]> {
  const due = tx.db.selectFrom('outbox').select('runId').where('dueAt', '<=', tx.now).orderBy('dueAt').limit(limit);
  const update = tx.db.updateTable('outbox').set({ dueAt: tx.now + resendAfterMs - 1 });
  return update.where('runId', 'in', due).returning(['runId', 'dueAt']).execute();
}

type OutboxEntry = { runId: string; dueAt: number };

/** For an entry that Temporal has accepted, unless a new message has come since it was taken. */
export async function postpone(tx: Tx, entry: OutboxEntry): Promise<void> {
  const update = tx.db.updateTable('outbox').set({ dueAt: tx.now + remindAfterMs });
  await update.where((where) => where.and(entry)).execute();
}

/** Runs that Temporal has been told of, and that have not answered. */
export async function latestUnread(db: Db, now: number, limit: number): Promise<string[]> {
  const postponed = db
    .selectFrom('outbox')
    .select('runId')
    .where('dueAt', '>', now + 2 * resendAfterMs);
  return (await postponed.orderBy('dueAt', 'desc').limit(limit).execute()).map(({ runId }) => runId);
}

export async function hasOutboxEntry(db: Db, column: 'runId' | 'rootId', id: string): Promise<boolean> {
  return (
    (await db.selectFrom('outbox').select('runId').where(column, '=', id).limit(1).executeTakeFirst()) !== undefined
  );
}
