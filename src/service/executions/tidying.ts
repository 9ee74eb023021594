import { setImmediate as yieldToOthers } from 'node:timers/promises';
import { isEnded } from '../../interpreter/state.js';
import { appendEvents } from '../../store/events.js';
import { matchingRuns, type RunFilter } from '../../store/run-search.js';
import { lockRun, subtreeOf, updateRun } from '../../store/runs.js';
import type { Tx } from '../../store/store.js';
import { actorOf } from '../actors.js';
import { Refusal } from '../refusal.js';
import { earlierResult, once, type Request } from '../requests.js';
import { cancelRun } from '../runs/cancelling.js';
import { deleteRun, deleteTree } from '../runs/deletion.js';
import { refuseStaged, requireLockedRun, requireRun } from '../runs/lookup.js';
import { brieflyMs, watchRun } from '../runs/watching.js';
import type { Service } from '../service.js';

export async function dismissRun(service: Service, request: Request, runId: string, reason?: string): Promise<void> {
  await once(service, request, async (tx) => {
    const run = await requireLockedRun(tx, runId);
    refuseStaged(run, 'dismissed');
    const payload = { actor: await actorOf(tx.db, request.caller, undefined), reason: reason ?? null };
    await updateRun(tx, run, { dismissed: 1 });
    await appendEvents(tx, run, [{ type: 'dismissed', detail: { payload } }]);
    return runId;
  });
}

interface Deletion {
  runId: string;
  reason?: string;
  force?: boolean;
  /** How long a forced deletion lets `finally` run. */
  timeoutMs: number;
}

/** With `force`, a run that is still open is cancelled first, so that no command outlives its record. */
export async function deleteExecution(service: Service, request: Request, deletion: Deletion): Promise<string[]> {
  const earlier = await earlierResult<string[]>(service.store.db, request);
  if (earlier) return earlier;
  const { runId, reason, force, timeoutMs } = deletion;
  const run = await requireRun(service, runId);
  refuseStaged(run, 'deleted');
  if (run.family === 'pm' && !reason?.trim()) {
    throw new Refusal('invalid_request', `pm_workflow started run ${runId}, so deleting it needs a \`reason\`.`);
  }
  if (force && run.parentId === null) {
    const cancelling = { ...request, id: undefined };
    await cancelRun(service, cancelling, { runId, reason });
    const { status } = await watchRun(service, runId, { until: 'stop', timeoutMs });
    if (!isEnded(status)) {
      await cancelRun(service, cancelling, { runId, reason, force: true });
      await watchRun(service, runId, { until: 'stop', timeoutMs: 3 * brieflyMs });
    }
  }
  return deleteRun(service, request, { runId, reason });
}

interface Pruning extends Pick<RunFilter, 'workflowKey' | 'statuses' | 'dismissed'> {
  endedBefore: number;
  limit: number;
  dryRun?: boolean;
  timeoutMs: number;
}

/** Other writers wait while one batch is deleted. */
const prunedPerWrite = 25;

/** Deletes whole ended trees that `gc_workflow` or a schedule started, oldest first. Gives the ids of their roots. */
export async function pruneRuns({ store }: Service, { caller }: Request, pruning: Pruning) {
  const { endedBefore, limit, dryRun, timeoutMs, ...filter } = pruning;
  const deadline = Date.now() + timeoutMs;
  const actor = await actorOf(store.db, caller, undefined);
  const candidates = matchingRuns(store.db, { ...filter, rootOnly: true })
    .select('id')
    .where('endedAt', '<=', endedBefore)
    .where('family', '!=', 'crewhelm')
    .where((where) => where.or([where('family', '=', 'gc'), where('origin', '=', 'schedule')]))
    .orderBy('id');

  async function prune(tx: Tx, runId: string): Promise<boolean> {
    const root = await lockRun(tx, runId);
    if (!root || root.endedAt === null || root.endedAt > endedBefore) return false;
    if (!(await subtreeOf(tx.db, root)).every(({ status }) => isEnded(status))) return false;
    if (!dryRun) await deleteTree(tx, root, { actor, reason: 'Pruned.' });
    return true;
  }

  /** It changes nothing outside the transaction, which starts over after a deadlock. */
  async function pruneAll(tx: Tx, batch: { id: string }[]): Promise<string[]> {
    const pruned = [];
    for (const { id } of batch) if (await prune(tx, id)) pruned.push(id);
    return pruned;
  }

  const runIds: string[] = [];
  const candidatesAfter = (id: string) => {
    const count = Math.min(prunedPerWrite, Math.max(1, limit - runIds.length));
    return candidates.where('id', '>', id).limit(count).execute();
  };
  let batch = await candidatesAfter('');
  do {
    runIds.push(...(await store.write((tx) => pruneAll(tx, batch))));
    await yieldToOthers();
    const last = batch.at(-1);
    batch = last ? await candidatesAfter(last.id) : [];
  } while (batch.length > 0 && runIds.length < limit && Date.now() < deadline);
  return { runIds, hasMore: batch.length > 0 };
}
