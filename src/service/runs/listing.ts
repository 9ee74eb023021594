import { findRuns, type RunFilter } from '../../store/run-search.js';
import { pageOf } from '../paging.js';
import type { Service } from '../service.js';

export type { RunFilter };

/** Newest first. The cursor is the id of the last run of the page before. */
export async function listRuns({ store }: Service, filter: RunFilter, limit: number, cursor?: string) {
  return pageOf(await findRuns(store, filter, limit + 1, cursor), limit, (run) => run.id);
}

export { summaryOf } from '../../store/runs.js';
