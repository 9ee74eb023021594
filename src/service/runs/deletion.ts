import { rm } from 'node:fs/promises';
import { scratchDirOf } from '../../activities/run-sync.js';
import { isEnded, isStopped } from '../../interpreter/state.js';
import { audit } from '../../store/events.js';
import { deleteRuns, finishPurge, takeDuePurges } from '../../store/run-tables.js';
import { awaitingParentId, lockRun, subtreeOf, updateRun } from '../../store/runs.js';
import type { Tx } from '../../store/store.js';
import type { RunRow } from '../../store/tables.js';
import { actorOf } from '../actors.js';
import { Refusal } from '../refusal.js';
import { once, type Request } from '../requests.js';
import type { Service } from '../service.js';
import { expireSessionsOf } from '../sessions/deletion.js';
import { refuseStaged, requireLockedRun } from './lookup.js';
import { ancestorsOf } from './retry-rules.js';
import { brieflyMs, watchRun } from './watching.js';

const isBeingCancelled = (run: RunRow) => run.cancelRequested === 1 && !isEnded(run.status);
const isActive = (run: RunRow) => !isStopped(run.status) || isBeingCancelled(run);

/** Deletes a locked run with its descendants, all of which must have stopped. Gives their ids. */
export async function deleteTree(tx: Tx, top: RunRow, by: { actor: string; reason?: string }): Promise<string[]> {
  const tree = await subtreeOf(tx.db, top);
  const active = tree.find(isActive);
  if (active) {
    const state = isBeingCancelled(active) ? 'being cancelled. Delete' : `${active.status}. Cancel it, and delete`;
    throw new Refusal('run_active', `Run ${active.id} is still ${state} once it has stopped.`);
  }
  const [parent] = await ancestorsOf(tx.db, top);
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
  await cancelsToEnd(service, deletion.runId);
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

/** A run shows as cancelled a moment before its blocked descendants do. One that is gone is left to the caller. */
async function cancelsToEnd(service: Service, runId: string): Promise<void> {
  const until = async (run: RunRow) => !(await subtreeOf(service.store.db, run)).some(isBeingCancelled);
  await watchRun(service, runId, { until, timeoutMs: brieflyMs }).catch((thrown) => {
    if (!(thrown instanceof Refusal)) throw thrown;
  });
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

/** A tree goes when its root's retention is over. One with a run at work, or a detached one that has not ended, waits. */
export async function deleteExpired(service: Service): Promise<void> {
  const { store } = service;
  const expired = store.db.selectFrom('runs').select('id').where('expiresAt', '<', Date.now());
  for (const { id } of await expired.limit(200).execute()) {
    const deleted = await store.write(async (tx) => {
      const run = await lockRun(tx, id);
      if (!run || run.expiresAt === null || run.expiresAt > tx.now) return;
      if (run.parentId) return updateRun(tx, run, { expiresAt: null });
      const livesOn = (each: RunRow) => isActive(each) || (!awaitingParentId(each) && !isEnded(each.status));
      if (!(await subtreeOf(tx.db, run)).some(livesOn)) return deleteTree(tx, run, { actor: 'retention' });
      return updateRun(tx, run, { expiresAt: tx.now + 60_000 });
    });
    if (deleted) await expireSessionsOf(service, deleted);
  }
}
