import type { RunStatus } from '../../interpreter/state.js';
import { decode } from '../../store/json-text.js';
import { subtreeOf } from '../../store/runs.js';
import type { Db } from '../../store/store.js';
import type { RunRow, WaitRow } from '../../store/tables.js';

export type OpenWait = WaitRow & { runStatus: RunStatus; workflowKey: string; workflowName: string; actor: string };

/** Oldest first. */
export function openWaits(db: Db, kind?: WaitRow['kind']) {
  const waits = db
    .selectFrom('waits')
    .innerJoin('runs', 'runs.id', 'waits.runId')
    .selectAll('waits')
    .select(['runs.status as runStatus', 'runs.workflowKey', 'runs.name as workflowName', 'runs.actor'])
    .where('waits.status', '=', 'waiting')
    .orderBy('waits.openedAt');
  return kind ? waits.where('waits.kind', '=', kind) : waits;
}

/** The open waits of a run and of its descendants. */
export async function openWaitsUnder(db: Db, run: RunRow, kind?: WaitRow['kind']): Promise<OpenWait[]> {
  const waits = await openWaits(db, kind).where('waits.rootId', '=', run.rootId).execute();
  if (run.parentId === null || waits.every((wait) => wait.runId === run.id)) return waits;
  const ids = new Set((await subtreeOf(db, run)).map(({ id }) => id));
  return waits.filter((wait) => ids.has(wait.runId));
}

export function decidingCommand({ runId, path, outcomes }: WaitRow): string {
  const verb = decode(outcomes).includes('answered') ? 'answer' : 'approve';
  return `holdfast ${verb} ${runId} ${/^[\w-]+$/.test(path) ? path : `'${path}'`}`;
}
