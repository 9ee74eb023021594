import { deleteAgentRuns } from './sessions/sessions.js';
import { inChunks, type Tx } from './store.js';

/** Every table that holds rows of a run, by `runId`. */
const runTables = [
  'runValues',
  'attempts',
  'events',
  'waits',
  'deliveries',
  'messages',
  'outbox',
  'effects',
  'blobs',
  'notifications',
  'stagedWorkflows',
  'briefUses',
] as const;

/** Leaves a note for the reconciler, which deletes the runs' histories in Temporal. */
export async function deleteRuns(tx: Tx, runIds: string[]): Promise<void> {
  for (const ids of inChunks(runIds)) {
    for (const table of runTables) await tx.db.deleteFrom(table).where('runId', 'in', ids).execute();
    await deleteAgentRuns(tx, ids);
    // A staged plan holds the names of its stages, and belongs to its one run.
    const plans = tx.db.selectFrom('runs').select('revisionId').where('id', 'in', ids);
    await tx.db.deleteFrom('revisions').where('id', 'in', plans).where('format', '=', 'staged').execute();
    await tx.db.deleteFrom('runs').where('id', 'in', ids).execute();
    await tx.db
      .insertInto('purges')
      .values(ids.map((runId) => ({ runId, dueAt: tx.now })))
      .execute();
  }
}

export async function takeDuePurges(tx: Tx, limit: number): Promise<string[]> {
  const due = tx.db.selectFrom('purges').select('runId').where('dueAt', '<=', tx.now).orderBy('dueAt').limit(limit);
  const update = tx.db.updateTable('purges').set({ dueAt: tx.now + 5000 });
  return (await update.where('runId', 'in', due).returning('runId').execute()).map((row) => row.runId);
}

/** An execution that was still open may have stored a payload after its run was deleted. */
export async function finishPurge(tx: Tx, runId: string): Promise<void> {
  await tx.db.deleteFrom('blobs').where('runId', '=', runId).execute();
  await tx.db.deleteFrom('purges').where('runId', '=', runId).execute();
}
