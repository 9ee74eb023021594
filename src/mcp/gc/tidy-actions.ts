import { z } from 'zod';
import { findStaleRuns, repairStaleRuns } from '../../service/executions/stale-runs.js';
import { deleteExecution, dismissRun, pruneRuns } from '../../service/executions/tidying.js';
import { action } from '../actions.js';
import { flag } from '../arguments.js';
import {
  defaultTimeoutMs,
  execution,
  executionId,
  limit,
  noDryRun,
  reason,
  requestId,
  status,
  timeout,
  workflow,
} from './arguments.js';
import { statusesNamed } from './execution-view.js';

const listedIds = 200;
const hourMs = 60 * 60 * 1000;

const useDelete = 'For one execution, use "delete".';

export const tidyActions = {
  dismiss: action({
    summary: 'Hide an execution from default listings.',
    access: 'use',
    args: { ...execution, reason, request_id: requestId },
    refuses: noDryRun,
    async run(args, { service, request }) {
      await dismissRun(service, request, executionId(args), args.reason);
      return { execution_id: executionId(args), hidden: true };
    },
  }),

  delete: action({
    summary: 'Delete an execution and its children for good. `force` cancels it first.',
    access: 'full',
    args: { ...execution, force: flag, reason, timeout, request_id: requestId },
    refuses: noDryRun,
    async run({ force, reason, timeout: timeoutMs = defaultTimeoutMs, ...args }, { service, request }) {
      const runId = executionId(args);
      const runIds = await deleteExecution(service, request, { runId, force, reason, timeoutMs });
      return { execution_id: runId, deleted: true, deleted_children: runIds.length - 1 };
    },
  }),

  prune: action({
    summary: 'Delete the executions that ended long ago.',
    access: 'full',
    args: {
      older_than_hours: z.number().min(0).max(1_000_000).default(24),
      include_hidden: flag,
      workflow,
      status,
      dry_run: flag,
      timeout,
      limit,
    },
    refuses: { id: useDelete, execution_id: useDelete },
    async run(args, { service, request }) {
      const { runIds, hasMore } = await pruneRuns(service, request, {
        endedBefore: Math.floor(Date.now() - args.older_than_hours * hourMs),
        workflowKey: args.workflow,
        statuses: args.status && statusesNamed(args.status),
        dismissed: args.include_hidden === false ? false : undefined,
        limit: args.limit ?? Infinity,
        dryRun: args.dry_run,
        timeoutMs: args.timeout ?? defaultTimeoutMs,
      });
      return {
        dry_run: args.dry_run ?? false,
        count: runIds.length,
        execution_ids: runIds.slice(0, listedIds),
        has_more: hasMore,
      };
    },
  }),

  repair_stale: action({
    summary: 'Fail the executions that Temporal no longer runs. A healthy one is never touched.',
    access: 'full',
    args: { workflow, dry_run: flag, timeout },
    async run({ workflow: workflowKey, dry_run = false, timeout = defaultTimeoutMs }, { service, caller }) {
      const { stale, checked, checkedAll } = await findStaleRuns(service, { workflowKey }, timeout);
      const affected = dry_run ? stale : await repairStaleRuns(service, caller, stale);
      return {
        dry_run,
        checked,
        count: affected.length,
        execution_ids: affected.slice(0, listedIds).map(({ run }) => run.id),
        has_more: !checkedAll,
      };
    },
  }),
};
