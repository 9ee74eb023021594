import { didYouMean } from '../../definitions/diagnostics.js';
import { abridged, type Json } from '../../interpreter/json.js';
import { isoTime } from '../../service/agents/run-view.js';
import { type Figures, reliabilityReport } from '../../service/executions/report.js';
import { findStaleRuns } from '../../service/executions/stale-runs.js';
import { listWorkflows } from '../../service/executions/workflow-listing.js';
import { Refusal } from '../../service/refusal.js';
import { listRuns } from '../../service/runs/listing.js';
import { action } from '../actions.js';
import { flag, text } from '../arguments.js';
import { limit, offset, type Shaping, shaping, status, workflow } from './arguments.js';
import { executionRow, runtimeOf, statusesNamed, statusName, stopOf } from './execution-view.js';

const executionFields = ['id', 'workflow', 'status', 'started_at', 'updated_at', 'hidden', 'error', 'runtime'];

/** As many rows as one reply holds. A cursor or an offset leads to the rest. */
const maxRows = { summary: 200, full: 50 };

function requireKnown(selected: Shaping['select'], known: string[], code: string, what: string): void {
  const stray = selected?.find((name) => !known.includes(name));
  if (stray !== undefined) throw new Refusal(code, `There is no ${what} "${stray}". ${didYouMean(stray, known)}`);
}

const listExecutions = action({
  summary: 'List executions, newest first.',
  access: 'view',
  args: { workflow, status, limit, cursor: text().optional(), include_hidden: flag, ...shaping },
  async run({ select, limit = 20, ...args }, { service }) {
    requireKnown(select, executionFields, 'invalid_request', 'execution field');
    const isFull = select ? select.includes('runtime') : args.return === 'full';
    const filter = {
      rootOnly: true,
      workflowKey: args.workflow,
      statuses: args.status && statusesNamed(args.status),
      dismissed: args.include_hidden ? undefined : false,
    };
    const withErrors = select?.includes('error');
    const most = isFull || withErrors ? maxRows.full : maxRows.summary;
    const { rows, page } = await listRuns(service, filter, Math.min(limit, most), args.cursor);
    const executions = [];
    for (const run of rows) {
      // Abridged one by one, so that a page never holds all the results of many large runs in memory.
      const runtime = isFull ? abridged((await runtimeOf(service, run)) as Json, 48 * 1024) : undefined;
      const row = { ...executionRow(run), runtime };
      const stop = withErrors && (await stopOf(service, run));
      const fields: Record<string, unknown> = { hidden: false, ...stop, ...row };
      executions.push(select ? Object.fromEntries(select.map((name) => [name, fields[name] ?? null])) : row);
    }
    return { executions, next_cursor: page.nextCursor };
  },
});

function figuresView({ statuses, successRate, durationMs }: Figures) {
  const counts = { running: 0, waiting: 0, completed: 0, failed: 0, halted: 0, cancelled: 0 };
  for (const status of statuses) counts[statusName(status)]++;
  return { total: statuses.length, counts, success_rate: successRate, duration_ms: durationMs };
}

export const listActions = {
  list_workflows: action({
    summary: 'List the workflow files and the saved definitions.',
    access: 'view',
    args: { ...shaping, offset, limit },
    async run({ select, offset = 0, limit = Number.POSITIVE_INFINITY, ...args }, { service }) {
      const all = await listWorkflows(service);
      const names = all.map(({ name }) => name);
      requireKnown(select, names, 'not_found', 'workflow');
      const isFull = select !== undefined || args.return === 'full';
      const wanted = all.filter(({ name }) => select?.includes(name) ?? true);
      const end = offset + Math.min(limit, isFull ? maxRows.full : maxRows.summary);
      return {
        workflows: wanted.slice(offset, end).map(({ sizeBytes, params, body, ...row }) => ({
          ...row,
          size_bytes: sizeBytes,
          ...(isFull && { params, body }),
        })),
        next_offset: end < wanted.length ? end : null,
        folders: service.settings.config().workflowFolders,
      };
    },
  }),

  list_executions: listExecutions,
  list: listExecutions,

  report: action({
    summary: 'Success rates and durations of the newest executions, stale runs and recent failures.',
    access: 'view',
    args: { workflow },
    async run({ workflow: workflowKey }, { service }) {
      const report = await reliabilityReport(service, workflowKey);
      // The rest of the report is most wanted when Temporal is away.
      const found = await findStaleRuns(service, { workflowKey }, 0).catch(() => undefined);
      return {
        window: { since: isoTime(report.since), covers_all: report.coversAll },
        ...figuresView(report.overall),
        workflows: report.workflows.map((figures) => ({ workflow: figures.workflowKey, ...figuresView(figures) })),
        stale: found?.stale.map(({ run, reason }) => ({ ...executionRow(run), reason })) ?? [],
        stale_checked_all: found?.checkedAll ?? false,
        worker_alive: report.isWorkerAlive,
        recent_failures: await Promise.all(
          report.recentFailures.map(async (run) => ({ ...executionRow(run), ...(await stopOf(service, run)) })),
        ),
      };
    },
  }),
};
