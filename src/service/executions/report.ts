import { matchingRuns } from '../../store/run-search.js';
import { findRun } from '../../store/runs.js';
import type { RunRow } from '../../store/tables.js';
import { anyWorkerAlive } from '../../store/workers.js';
import type { Service } from '../service.js';

/** The report reads this many runs, so it costs the same however many the store holds. */
const windowRuns = 1000;
const listedFailures = 10;

type Sample = Pick<RunRow, 'id' | 'workflowKey' | 'status' | 'dismissed' | 'createdAt' | 'endedAt'>;

const hasFailed = ({ status }: Sample) => status === 'failed' || status === 'blocked';

/** How the newest root runs have fared. */
export async function reliabilityReport({ store }: Service, workflowKey: string | undefined) {
  const newest = await matchingRuns(store.db, { rootOnly: true, workflowKey })
    .select(['id', 'workflowKey', 'status', 'dismissed', 'createdAt', 'endedAt'])
    .orderBy('id', 'desc')
    .limit(windowRuns + 1)
    .execute();
  const runs = newest.slice(0, windowRuns);
  const keys = [...new Set(runs.map((run) => run.workflowKey))];
  const failures = runs.filter((run) => hasFailed(run) && !run.dismissed).slice(0, listedFailures);
  return {
    since: runs.at(-1)?.createdAt ?? null,
    coversAll: newest.length <= windowRuns,
    overall: figuresOf(runs),
    workflows: keys.map((key) => ({ workflowKey: key, ...figuresOf(runs.filter((run) => run.workflowKey === key)) })),
    recentFailures: (await Promise.all(failures.map(({ id }) => findRun(store.db, id)))).flatMap((run) => run ?? []),
    isWorkerAlive: await anyWorkerAlive(store.db, Date.now()),
  };
}

export type Figures = ReturnType<typeof figuresOf>;

/** A cancelled or unfinished run is neither a success nor a failure. Durations are those of completed runs. */
function figuresOf(runs: Sample[]) {
  const durations = runs
    .flatMap(({ status, createdAt, endedAt }) =>
      status === 'completed' && endedAt !== null ? endedAt - createdAt : [],
    )
    .sort((a, b) => a - b);
  const percentile = (share: number) => durations[Math.ceil(durations.length * share) - 1] ?? null;
  const decided = durations.length + runs.filter(hasFailed).length;
  return {
    statuses: runs.map(({ status }) => status),
    successRate: decided === 0 ? null : durations.length / decided,
    durationMs: { median: percentile(0.5), p95: percentile(0.95), max: percentile(1) },
  };
}
