import { newId } from './ids.js';
import { encodeIfAny } from './json-text.js';
import { inChunks, type Tx } from './store.js';
import type { EventDetail, RunRow } from './tables.js';

export interface NewEvent {
  type: string;
  /** Tells it from others of its type. An event that may be reported twice must have one. */
  identity?: string;
  at?: number;
  stepKey?: string;
  attemptRef?: string;
  detail?: EventDetail;
  /** For the service's log. It is not stored. */
  logged?: { step?: string; attempt?: number; category?: string };
}

export type StoredEvent = NewEvent & { runId: string; rootId: string; workflowKey: string };

/** The run must be locked. Gives the sequence number of the first event. */
export async function appendEvents(tx: Tx, run: RunRow, events: NewEvent[]): Promise<number> {
  const latest = tx.db.selectFrom('events').select('seq').where('runId', '=', run.id).orderBy('seq', 'desc').limit(1);
  const firstSeq = ((await latest.executeTakeFirst())?.seq ?? 0) + 1;
  const rows = events.map(({ type, identity = newId(), at = tx.now, stepKey, attemptRef, detail }, index) => ({
    runId: run.id,
    seq: firstSeq + index,
    identity: `${type} ${identity}`,
    type,
    at,
    stepKey: stepKey ?? null,
    attemptRef: attemptRef ?? null,
    detail: encodeIfAny(detail),
  }));
  for (const chunk of inChunks(rows)) {
    const insert = tx.db.insertInto('events').values(chunk);
    const unlessKnown = insert.onConflict((conflict) => conflict.columns(['runId', 'identity']).doNothing());
    for (const { seq } of await unlessKnown.returning('seq').execute()) {
      const event = events[seq - firstSeq];
      if (event) tx.events.push({ ...event, runId: run.id, rootId: run.rootId, workflowKey: run.workflowKey });
    }
  }
  tx.changed.add(run.rootId);
  return firstSeq;
}

export async function hasEvent(tx: Tx, runId: string, type: string, identity: string): Promise<boolean> {
  const ofRun = tx.db.selectFrom('events').select('seq').where('runId', '=', runId);
  return (await ofRun.where('identity', '=', `${type} ${identity}`).executeTakeFirst()) !== undefined;
}

/** The record of changes that outlive, or do not belong to, a run. */
export async function audit(tx: Tx, actor: string, action: string, target: string, reason?: string): Promise<void> {
  await tx.db.insertInto('audit').values({ id: newId(), at: tx.now, actor, action, target, reason }).execute();
}
