import type { Db, Tx } from './store.js';

export async function renewLease(tx: Tx, worker: { id: string; place: string }, leaseUntil: number): Promise<void> {
  const insert = tx.db.insertInto('workers').values({ ...worker, leaseUntil });
  await insert.onConflict((conflict) => conflict.column('id').doUpdateSet({ leaseUntil })).execute();
}

/** For a worker that is sure nothing runs at its place any more. Leases that ran out long ago go too. */
export async function endLeasesAt(tx: Tx, place: string): Promise<void> {
  const longAgo = tx.now - 60 * 60 * 1000;
  const workers = tx.db.deleteFrom('workers');
  await workers.where((where) => where.or([where('place', '=', place), where('leaseUntil', '<', longAgo)])).execute();
}

export async function anyWorkerAlive(db: Db, now: number): Promise<boolean> {
  const alive = db.selectFrom('workers').select('id').where('leaseUntil', '>', now).limit(1);
  return (await alive.executeTakeFirst()) !== undefined;
}
