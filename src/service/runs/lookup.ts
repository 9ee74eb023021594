import { findRun, lockRun } from '../../store/runs.js';
import type { Tx } from '../../store/store.js';
import type { RunRow } from '../../store/tables.js';
import { Refusal } from '../refusal.js';
import type { Service } from '../service.js';

function found(runId: string, run: RunRow | undefined): RunRow {
  if (run) return run;
  throw new Refusal(
    'not_found',
    `There is no run ${runId}: the id is wrong, or the run was deleted. List the runs to find it.`,
  );
}

export async function requireRun({ store }: Service, runId: string): Promise<RunRow> {
  return found(runId, await findRun(store.db, runId));
}

export async function requireLockedRun(tx: Tx, runId: string): Promise<RunRow> {
  return found(runId, await lockRun(tx, runId));
}

/** A staged Workflow is changed only through its own tools, which ask for revisions and confirmation. */
export function refuseStaged(run: RunRow, what: string): void {
  if (run.family !== 'crewhelm') return;
  const message = `Run ${run.id} belongs to an Agent's Workflow or Run, which cannot be ${what} from here. Use crewhelm_change_work.`;
  throw new Refusal('forbidden', message);
}
