import { audit } from '../../store/events.js';
import { findRuns, liveStatuses, type RunFilter } from '../../store/run-search.js';
import type { RunRow } from '../../store/tables.js';
import type { Caller } from '../access.js';
import type { Service } from '../service.js';
import { closeIfLost, whyLost } from '../temporal/lost-runs.js';

/** How many runs Temporal is asked about at once. */
const batchRuns = 20;

export interface StaleRuns {
  stale: { run: RunRow; reason: string }[];
  checked: number;
  /** False when the time ran out before every live run was checked. */
  checkedAll: boolean;
}

/** The runs that the store holds as live and Temporal does not. At least one batch is checked, newest first. */
export async function findStaleRuns(service: Service, filter: RunFilter, timeoutMs: number): Promise<StaleRuns> {
  const deadline = Date.now() + timeoutMs;
  const found: StaleRuns = { stale: [], checked: 0, checkedAll: false };
  let beforeId: string | undefined;
  do {
    const live = await findRuns(service.store, { ...filter, statuses: liveStatuses }, batchRuns + 1, beforeId);
    const batch = live.slice(0, batchRuns);
    const verdicts = await Promise.all(batch.map(async (run) => ({ run, reason: await whyLost(service, run) })));
    found.stale.push(...verdicts.flatMap(({ run, reason }) => (reason ? { run, reason } : [])));
    found.checked += batch.length;
    found.checkedAll = live.length <= batchRuns;
    beforeId = batch.at(-1)?.id;
  } while (!found.checkedAll && Date.now() < deadline);
  return found;
}

/** Gives those that it failed. A run that has ended meanwhile is left as it is. */
export async function repairStaleRuns(service: Service, caller: Caller, stale: StaleRuns['stale']) {
  const repaired: StaleRuns['stale'] = [];
  for (const entry of stale) {
    if (!(await closeIfLost(service, entry.run))) continue;
    await service.store.write((tx) => audit(tx, caller.name, 'repair_stale', entry.run.id, entry.reason));
    repaired.push(entry);
  }
  return repaired;
}
