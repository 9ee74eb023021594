import type { EffectResult } from '../interpreter/effect.js';
import type { StepError } from '../interpreter/failure.js';
import { decode, decodeIfAny, encode, encodeIfAny } from './json-text.js';
import type { Db, Tx } from './store.js';
import type { EffectCall, EffectLog } from './tables.js';

export type EffectId = { runId: string; ref: string };

export type Claim =
  | { is: 'new' }
  | { is: 'recorded'; result: EffectResult }
  /** A worker with a lease is at it. */
  | { is: 'held' }
  /** Taken over from a worker that lost its lease. Nobody knows how far the effect got. */
  | { is: 'orphan'; executions: number; stop?: StepError };

export async function claimEffect(
  tx: Tx,
  id: EffectId,
  attemptRef: string,
  call: EffectCall,
  workerId: string,
): Promise<Claim> {
  const claim = { ...id, attemptRef, call: encode(call), workerId, executions: 1, startedAt: tx.now };
  const insert = tx.db.insertInto('effects').values(claim);
  const { numInsertedOrUpdatedRows } = await insert.onConflict((conflict) => conflict.doNothing()).executeTakeFirst();
  if (numInsertedOrUpdatedRows) return { is: 'new' };

  await tx.lock(`${id.runId} ${id.ref}`);
  const row = await tx.db
    .selectFrom('effects')
    .leftJoin('workers', 'workers.id', 'effects.workerId')
    .select(['result', 'stop', 'executions', 'workerId', 'leaseUntil'])
    .where((where) => where.and(id))
    .executeTakeFirstOrThrow();
  if (row.result !== null) return { is: 'recorded', result: decode(row.result) };
  if (row.workerId !== workerId && (row.leaseUntil ?? 0) > tx.now) return { is: 'held' };
  const executions = row.executions + 1;
  const takeOver = updateEffect(tx, id).set({ workerId, executions }).where('result', 'is', null);
  const { numUpdatedRows } = await takeOver.executeTakeFirst();
  return numUpdatedRows ? { is: 'orphan', executions, stop: decodeIfAny(row.stop) } : { is: 'held' };
}

function updateEffect(tx: Tx, id: EffectId) {
  return tx.db.updateTable('effects').where((where) => where.and(id));
}

/**
 * Ends a worker's claim, with the result or, to have the effect run again, without one.
 * False when the claim has been taken over.
 */
export async function releaseEffect(
  tx: Tx,
  id: EffectId,
  workerId: string,
  result?: EffectResult,
  log?: EffectLog,
): Promise<boolean> {
  const ending = { workerId: null, result: encodeIfAny(result), endedAt: result && tx.now, log: log && encode(log) };
  const update = updateEffect(tx, id).set(ending).where('workerId', '=', workerId);
  return (await update.executeTakeFirst()).numUpdatedRows > 0;
}

export async function saveLog(tx: Tx, id: EffectId, log: EffectLog): Promise<void> {
  await updateEffect(tx, id)
    .set({ log: encode(log) })
    .where('result', 'is', null)
    .execute();
}

/** Its worker ends a running effect. One that nobody has claimed gets its result now, so that it never starts. */
export async function requestStop(tx: Tx, id: EffectId, error: StepError): Promise<void> {
  const result = encode<EffectResult>({ status: 'failed', error });
  await tx.db
    .insertInto('effects')
    .values({ ...id, executions: 0, result, startedAt: tx.now, endedAt: tx.now })
    .onConflict((conflict) => conflict.columns(['runId', 'ref']).doUpdateSet({ stop: encode(error) }))
    .execute();
  tx.stopsEffects = true;
}

export async function requestedStops(db: Db, workerId: string): Promise<(EffectId & { error: StepError })[]> {
  const mine = db.selectFrom('effects').select(['runId', 'ref', 'stop']).where('workerId', '=', workerId);
  const rows = await mine.where('stop', 'is not', null).execute();
  return rows.flatMap(({ stop, ...id }) => (stop ? { ...id, error: decode(stop) } : []));
}

export function effectsOf(db: Db, runId: string) {
  return db.selectFrom('effects').where('effects.runId', '=', runId);
}
