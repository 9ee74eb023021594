import { createHash } from 'node:crypto';
import { lockRun } from './runs.js';
import type { Store } from './store.js';

/** Keyed by content, since a replay stores the same payload again. */
export async function putBlob(store: Store, runId: string, data: Uint8Array): Promise<string> {
  const hash = createHash('sha256').update(data).digest('hex');
  const row = { runId, hash, data: Buffer.from(data.buffer, data.byteOffset, data.byteLength) };
  await store.write(({ db }) =>
    db
      .insertInto('blobs')
      .values(row)
      .onConflict((conflict) => conflict.doNothing())
      .execute(),
  );
  return hash;
}

export async function getBlob(store: Store, runId: string, hash: string): Promise<Uint8Array> {
  const blobs = store.db.selectFrom('blobs').select('data').where('runId', '=', runId);
  const row = await blobs.where('hash', '=', hash).executeTakeFirst();
  if (!row) throw new Error(`The store has no payload ${hash} of run ${runId}; the run may have been deleted.`);
  return row.data;
}

/** Only a history refers to a blob. A retry stores its own again, so the run is locked against one. */
export async function deleteBlobsOfRunsEndedBefore(store: Store, time: number): Promise<void> {
  const ended = store.db.selectFrom('runs').select('id').where('endedAt', '<', time);
  for (const { id } of await ended.where('id', 'in', store.db.selectFrom('blobs').select('runId')).execute()) {
    await store.write(async (tx) => {
      const endedAt = (await lockRun(tx, id))?.endedAt ?? time;
      if (endedAt < time) await tx.db.deleteFrom('blobs').where('runId', '=', id).execute();
    });
  }
}
