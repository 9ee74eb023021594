import { createHash } from 'node:crypto';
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
