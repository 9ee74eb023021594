import { rm } from 'node:fs/promises';
import { scratchDirOf } from '../../activities/run-sync.js';
import { isEnded, isStopped } from '../../interpreter/state.js';
import { audit } from '../../store/events.js';
import { decodeIfAny } from '../../store/json-text.js';
import { deleteRuns, finishPurge, takeDuePurges } from '../../store/run-tables.js';
import { findRun, lockRun, subtreeOf, updateRun } from '../../store/runs.js';
import type { Tx } from '../../store/store.js';
import type { RunRow } from '../../store/tables.js';
import { actorOf } from '../actors.js';
import { Refusal } from '../refusal.js';
import { once, type Request } from '../requests.js';
import type { Service } from '../service.js';
import { expireSessionsOf } from '../sessions/deletion.js';
import { refuseStaged, requireLockedRun } from './lookup.js';

/** Deletes a locked run with its descendants, all of which must have stopped. Gives their ids. */
export async function deleteTree(tx: Tx, top: RunRow, by: { actor: string; reason?: string }): Promise<string[]> {
  const tree = await subtreeOf(tx.db, top);
  const active = tree.find((run) => !isStopped(run.status) || (run.cancelRequested && !isEnded(run.status)));
  if (active)
    throw new Refusal(
      'run_active',
      `Run ${active.id} is still ${isStopped(active.status) ? 'being cancelled' : active.status}. Cancel it, and delete once it has stopped.`,
    );
  const parent =
    top.parentId && !decodeIfAny(top.parentStep)?.detached ? await findRun(tx.db, top.parentId) : undefined;
  if (parent && parent.status !== 'completed' && parent.status !== 'cancelled') {
    throw new Refusal(
      'run_active',
      `Run ${top.id} is a child of ${parent.id}, which is ${parent.status} and may still need it. Delete that run instead.`,
    );
  }
  const ids = tree.map(({ id }) => id);
  await deleteRuns(tx, ids);
  await audit(tx, by.actor, 'delete_run', top.id, by.reason);
  tx.changed.add(top.rootId);
  return ids;
}

export async function deleteRun(
  service: Service,
  request: Request,
  deletion: { runId: string; actorHandle?: string; reason?: string },
): Promise<string[]> {
  const { result } = await once(service, request, async (tx) => {
    const run = await requireLockedRun(tx, deletion.runId);
    refuseStaged(run, 'deleted');
    return deleteTree(tx, run, {
      actor: await actorOf(tx.db, request.caller, deletion.actorHandle),
      reason: deletion.reason,
    });
  });
  await purgeSoon(service);
  return result;
}

export function purgeSoon(service: Service): Promise<void> {
  return purgeDeleted(service).catch(() =>
    service.log.warn('Temporal is away; the reconciler will delete the histories.'),
  );
}

/** Deletes what lies outside the store: Temporal's histories and the scratch folders. */
export async function purgeDeleted({ store, temporal, settings }: Service): Promise<void> {
  // Each takes a search, and a cluster allows about ten of those a second.
  const runIds = await store.write((tx) => takeDuePurges(tx, 12));
  await Promise.all(
    runIds.map(async (runId) => {
      await rm(scratchDirOf(settings.home, runId), { recursive: true, force: true });
      if (await temporal.purge(runId)) await store.write((tx) => finishPurge(tx, runId));
    }),
  );
}

/** A tree goes when its root's retention is over. One with a run still at work is looked at again later. */
export async function deleteExpired(service: Service): Promise<void> {
  const { store } = service;
  const expired = store.db.selectFrom('runs').select('id').where('expiresAt', '<', Date.now());
  for (const { id } of await expired.limit(200).execute()) {
    const deleted = await store.write(async (tx) => {
      const run = await lockRun(tx, id);
      if (!run || run.expiresAt === null || run.expiresAt > tx.now) return;
      if (run.parentId) return updateRun(tx, run, { expiresAt: null });
      const isDone = (await subtreeOf(tx.db, run)).every(({ status }) => isStopped(status));
      if (isDone) return deleteTree(tx, run, { actor: 'retention' });
      return updateRun(tx, run, { expiresAt: tx.now + 60_000 });
    });
    if (deleted) await expireSessionsOf(service, deleted);
  }
}
