import { didYouMean } from '../definitions/diagnostics.js';
import { elapsed } from '../service/durations.js';
import type { Page } from '../service/paging.js';
import { type ListedRun, pm } from './service-calls.js';
import { printTable } from './table.js';
import { note, print, printJson } from './terminal.js';

export interface RunFilters {
  status?: string;
  workflow?: string;
  since?: string;
  idle?: string;
  category?: string;
  /** Part of the error's message, as a list shows it. */
  error?: string;
}

/** Newest first. */
export async function findRuns(filters: RunFilters & { children?: boolean }, limit = Number.POSITIVE_INFINITY) {
  const { status, workflow: workflowKey, since, idle, category, error, children } = filters;
  const query = { status, workflowKey, since, idle, category, rootOnly: !children };
  const hasError = ({ errorJson }: ListedRun) =>
    error === undefined || errorJson?.message.toLowerCase().includes(error.toLowerCase());
  const runs: ListedRun[] = [];
  let cursor: string | null = null;
  do {
    const paging = { cursor, limit: error === undefined ? Math.min(500, limit - runs.length) : 500 };
    const reply: { runs: ListedRun[]; page: Page } = await pm('list_runs', { ...query, ...paging });
    runs.push(...reply.runs.filter(hasError));
    cursor = reply.page.nextCursor;
  } while (cursor && runs.length < limit);
  return { runs: runs.slice(0, limit), hasMore: cursor !== null || runs.length > limit };
}

/** A misspelt filter matches nothing too, which would read as if all were well. */
export async function describeNoMatch(subject: string, { workflow, category }: RunFilters): Promise<string> {
  if (workflow === undefined && category === undefined) return `${subject} matches.`;
  const { runs } = await findRuns({}, 500);
  const hint = (noun: string, typed: string | undefined, seen: string[]) =>
    typed === undefined || seen.includes(typed)
      ? []
      : `No recent run has the ${noun} "${typed}". ${seen.length > 0 ? didYouMean(typed, new Set(seen)) : ''}`.trim();
  return [
    `${subject} matches.`,
    hint(
      'workflow',
      workflow,
      runs.map((run) => run.workflowKey),
    ),
    hint(
      'category',
      category,
      runs.flatMap((run) => run.errorJson?.category ?? []),
    ),
  ]
    .flat()
    .join(' ');
}

export function printRuns(runs: ListedRun[]): void {
  printTable(
    ['RUN', 'WORKFLOW', 'STATUS', 'FOR', 'STEP', 'ERROR'],
    runs.map(({ runUlid, workflowKey, status, statusSince, currentStepKey, errorJson: error }) => [
      runUlid,
      workflowKey,
      status,
      elapsed(statusSince),
      error?.path ?? currentStepKey,
      error && `${error.category}: ${error.message}`,
    ]),
  );
}

export async function runs(options: RunFilters & { children?: boolean; limit: number; json?: boolean }): Promise<void> {
  const found = await findRuns(options, options.limit);
  if (options.json) return printJson(found);
  if (found.runs.length === 0) return print(await describeNoMatch('No run', options));
  printRuns(found.runs);
  if (found.hasMore) note(`These are the newest ${options.limit}. Raise --limit for more.`);
}
