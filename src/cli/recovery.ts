import type { SessionCleanUp } from '../service/sessions/deletion.js';
import { type BulkOptions, type Change, type ChangeOptions, changeAll, chosenRuns } from './bulk-change.js';
import { follow } from './follow.js';
import { admin, pm, type Run } from './service-calls.js';
import { counted, oneLine, print, printJson } from './terminal.js';

export async function retry(
  ids: string[],
  options: BulkOptions & { step?: string; fromStep?: string; force?: boolean },
): Promise<void> {
  const { step: stepKey, fromStep, force, reason, as: actorHandle } = options;
  const change: Change = {
    verb: 'retry',
    statuses: ['failed', 'blocked'],
    obstacle(retry) {
      if (retry.is === 'refused') return `would be refused. ${oneLine(retry.message, 500)}`;
      if (retry.is === 'open' || fromStep) return undefined;
      if (retry.is !== 'cleaned_up') return 'would stop there again: add --from-step.';
      return force ? undefined : 'would be refused. Its `finally` steps have run: add --from-step or --force.';
    },
    async apply(runUlid) {
      const { run } = await admin<{ run: Run }>('retry', { runUlid, stepKey, fromStep, force, reason, actorHandle });
      return { run, outcome: 'is going again.' };
    },
  };
  const [runUlid] = options.wait && ids.length === 1 ? await chosenRuns(ids, options, change) : [];
  if (!runUlid) return changeAll(ids, options, change);
  const { run: stopped } = await pm<{ run: Run }>('get_run', { runUlid });
  await change.apply(runUlid);
  await follow(runUlid, options, stopped.statusSince);
}

export function cancel(ids: string[], options: BulkOptions): Promise<void> {
  const { reason, as: actorHandle } = options;
  return changeAll(ids, options, {
    verb: 'cancel',
    statuses: ['pending', 'running', 'waiting', 'blocked'],
    async apply(runUlid) {
      const { run } = await pm<{ run: Run }>('cancel', { runUlid, reason, actorHandle });
      if (run.status === 'cancelled') return { run, outcome: 'is cancelled.' };
      return { run, outcome: run.cancelRequested ? 'is being cancelled.' : `had already ${run.status}.` };
    },
  });
}

export async function deleteRun(runUlid: string, options: ChangeOptions & { keepSessions?: boolean }): Promise<void> {
  const { reason, keepSessions, as: actorHandle } = options;
  type Deleted = SessionCleanUp & { ok: true; deletedRunUlids: string[] };
  const { ok: _ok, ...deleted } = await admin<Deleted>('delete', { runUlid, keepSessions, reason, actorHandle });
  if (options.json) return printJson(deleted);
  const counts = {
    'child run': deleted.deletedRunUlids.length - 1,
    session: deleted.deletedSessions.length,
    worktree: deleted.removedWorktrees.length,
  };
  const others = Object.entries(counts).flatMap(([noun, count]) => (count > 0 ? counted(count, noun) : []));
  print(`Deleted ${[`run ${runUlid}`, ...others].join(', ')}.`);
  for (const id of deleted.keptSessions) print(`Kept the session ${id}: another run has a turn open in it.`);
  for (const { path, reason } of deleted.keptWorktrees) print(`Kept the worktree ${path}: ${reason}`);
}
