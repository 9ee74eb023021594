import { messageOf } from '../interpreter/failure.js';
import { Refusal } from '../service/refusal.js';
import type { SessionCleanUp } from '../service/sessions/deletion.js';
import { follow } from './follow.js';
import { findRuns, type RunFilters } from './runs.js';
import { admin, pm, type Run } from './service-calls.js';
import { counted, note, oneLine, print, printJson } from './terminal.js';

interface ChangeOptions {
  reason?: string;
  as?: string;
  json?: boolean;
}

type BulkOptions = ChangeOptions & RunFilters & { dryRun?: boolean };

interface Change {
  verb: string;
  /** Those of the runs that it applies to. */
  statuses: string[];
  /** Gives what happened, as the rest of a sentence that starts with the run's id. */
  apply(runUlid: string): Promise<{ run: Run; outcome: string }>;
}

type Result = { runUlid: string } & (
  | { ok: true; status: string; outcome: string }
  | { ok: false; error: { code: string; message: string } }
);

const concurrency = 8;

/** Every match is listed before any is changed, since a change moves a run in and out of the filters. */
async function chosenRuns(ids: string[], options: BulkOptions, { verb, statuses }: Change): Promise<string[]> {
  const { status, workflow, since, idle, category } = options;
  const isFiltered = [status, workflow, since, idle, category].some((filter) => filter !== undefined);
  if (isFiltered === ids.length > 0) {
    const choice = `Name the runs to ${verb}, or give filters such as --status and --workflow`;
    throw new Refusal('invalid_request', isFiltered ? `${choice}, but not both.` : `${choice}.`);
  }
  if (!isFiltered) return [...new Set(ids)];
  const lists = await Promise.all((status ? [status] : statuses).map((one) => findRuns({ ...options, status: one })));
  return [...new Set(lists.flatMap(({ runs }) => runs.map((run) => run.runUlid)))].sort();
}

async function preview(runUlid: string, { verb, statuses }: Change) {
  const { run } = await pm<{ run: Run }>('get_run', { runUlid });
  const state = `${oneLine(run.workflowKey)}, ${run.status}`;
  return { run, outcome: `(${state}): ${statuses.includes(run.status) ? `would ${verb}` : `nothing to ${verb}`}.` };
}

async function changeOne(runUlid: string, options: BulkOptions, change: Change): Promise<Result> {
  try {
    const { run, outcome } = await (options.dryRun ? preview(runUlid, change) : change.apply(runUlid));
    return { runUlid, ok: true, status: run.status, outcome };
  } catch (error) {
    const code = error instanceof Refusal ? error.code : 'unavailable';
    return { runUlid, ok: false, error: { code, message: messageOf(error) } };
  }
}

async function changeAll(ids: string[], options: BulkOptions, change: Change): Promise<void> {
  const chosen = await chosenRuns(ids, options, change);
  const results: Result[] = [];
  for (let start = 0; start < chosen.length; start += concurrency) {
    const batch = chosen.slice(start, start + concurrency);
    for (const result of await Promise.all(batch.map((runUlid) => changeOne(runUlid, options, change)))) {
      results.push(result);
      if (!result.ok) note(`holdfast: ${result.runUlid}: ${result.error.message}`);
      else if (!options.json) print(`${result.runUlid} ${result.outcome}`);
    }
  }
  const failures = results.filter(({ ok }) => !ok).length;
  if (options.json) printJson({ dryRun: Boolean(options.dryRun), results });
  else if (chosen.length === 0) print(`No run to ${change.verb} matches.`);
  if (failures > 0 && chosen.length > 1)
    note(`Could not ${change.verb} ${failures} of ${counted(chosen.length, 'run')}.`);
  if (failures > 0) process.exitCode = failures === chosen.length ? 2 : 1;
}

export async function retry(
  ids: string[],
  options: BulkOptions & { step?: string; fromStep?: string; force?: boolean; wait?: boolean },
): Promise<void> {
  const { step: stepKey, fromStep, force, reason, as: actorHandle } = options;
  const change: Change = {
    verb: 'retry',
    statuses: ['failed', 'blocked'],
    async apply(runUlid) {
      const { run } = await admin<{ run: Run }>('retry', { runUlid, stepKey, fromStep, force, reason, actorHandle });
      return { run, outcome: 'is going again.' };
    },
  };
  if (!options.wait) return changeAll(ids, options, change);
  const [runUlid] = ids.length === 1 ? await chosenRuns(ids, options, change) : [];
  if (!runUlid) throw new Refusal('invalid_request', '--wait follows one run: name exactly one.');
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
