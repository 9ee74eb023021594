import { z } from 'zod';
import { type JsonObject, jsonEquals, readPath } from '../../interpreter/json.js';
import { isStopped } from '../../interpreter/state.js';
import { planOf, requireSteps, seqBeforeLast } from '../../service/executions/step-results.js';
import { revisionNamed } from '../../service/executions/workflow-choice.js';
import { Refusal } from '../../service/refusal.js';
import { earlierResult } from '../../service/requests.js';
import { cancelRun } from '../../service/runs/cancelling.js';
import { fromJsonText } from '../../service/runs/json-text.js';
import { listRuns } from '../../service/runs/listing.js';
import { requireRun } from '../../service/runs/lookup.js';
import { retryRun } from '../../service/runs/retrying.js';
import { inputsOf } from '../../service/runs/run-view.js';
import { startRun } from '../../service/runs/starting.js';
import type { RunRow } from '../../store/tables.js';
import { type ActionContext, action } from '../actions.js';
import { flag, object, text } from '../arguments.js';
import {
  deadline,
  defaultTimeoutMs,
  execution,
  executionId,
  noDryRun,
  reason,
  requestId,
  type Shaping,
  shaping,
  timeout,
  workflow,
} from './arguments.js';
import { outcomeReply, standingOf, statusName } from './execution-view.js';
import { type Hold, heldExecution, progressLine, readEvents, statusEvent, type WatchedEvent } from './holding.js';

const keptEvents = 100;
const useSchedule = 'To run a workflow on a schedule, use "schedule_add".';
const interval = z.number().min(0.1).max(86_400).optional();
const starting = { workflow, params: object.optional(), async: flag, timeout, request_id: requestId, ...shaping };

async function heldReply(context: ActionContext, runId: string, hold: Hold & Shaping) {
  const { run, isLate } = await heldExecution(context, runId, hold);
  return { ...(await outcomeReply(context, run, hold)), ...(isLate && !isStopped(run.status) && { timed_out: true }) };
}

/** Without an id, the newest execution of the workflow, which may be named in any way that `run` takes. */
async function runToResume(
  { service, caller, request }: ActionContext,
  { workflow, ...args }: { id?: string; execution_id?: string; workflow?: string },
): Promise<RunRow> {
  const id = (await earlierResult<string>(service.store.db, request)) ?? args.id ?? args.execution_id;
  if (id !== undefined || workflow === undefined) return requireRun(service, executionId({ id }));
  const newestOf = async (workflowKey: string) =>
    (await listRuns(service, { workflowKey, rootOnly: true, dismissed: false }, 1)).rows[0];
  const newest =
    (await newestOf(workflow)) ?? (await newestOf((await revisionNamed(service, caller, workflow)).plan.key));
  if (newest) return newest;
  throw new Refusal('not_found', `"${workflow}" has no execution to resume. Start one with "run".`);
}

async function requireSameParams({ service }: ActionContext, run: RunRow, given: JsonObject): Promise<void> {
  const frozen = await inputsOf(service, run);
  for (const [name, value] of Object.entries(given)) {
    if ([value, fromJsonText(value)].some((form) => jsonEquals(form, readPath(frozen, [name])))) continue;
    const message = `The params of an execution are fixed, and "${name}" differs. Leave out params, or start a new run.`;
    throw new Refusal('invalid_request', message);
  }
}

export const runActions = {
  run: action({
    summary: 'Start a workflow, and wait for its result unless `async`.',
    access: 'use',
    args: {
      ...starting,
      run_timeout: deadline.describe('Seconds after which the run itself fails, or "none".'),
      execution_timeout: deadline,
    },
    refuses: {
      ...noDryRun,
      from_step: 'A run starts at its first step. To repeat an execution from a later one, use "resume".',
      cron: useSchedule,
      every: useSchedule,
    },
    async run(args, context) {
      const { service, caller, request } = context;
      const limitMs = args.run_timeout ?? args.execution_timeout;
      const { runId } = await startRun(service, request, async () => {
        if (!args.workflow) throw new Refusal('invalid_request', 'Give `workflow`: a name from list_workflows.');
        const revision = await revisionNamed(service, caller, args.workflow);
        requireSteps(revision.plan, args.select ?? []);
        const options = Number.isFinite(limitMs) ? { timeoutMs: limitMs } : {};
        return { revision, inputs: args.params, options, family: 'gc', origin: 'start' };
      });
      if (args.async) return { status: 'started', execution_id: runId };
      return heldReply(context, runId, { ...args, until: 'input' });
    },
  }),

  resume: action({
    summary: 'Go on with a failed or halted execution, repeating only what did not complete.',
    access: 'use',
    args: {
      ...execution,
      ...starting,
      from_step: text().optional().describe('resume: repeat from this top-level step.'),
      force: flag,
      reason,
    },
    refuses: noDryRun,
    async run(args, context) {
      const { service, request } = context;
      const run = await runToResume(context, args);
      requireSteps(await planOf(service, run), args.select ?? []);
      if (args.params) await requireSameParams(context, run, args.params);
      const { from_step: fromStep, force, reason } = args;
      await retryRun(service, request, { runId: run.id, fromStep, force, reason });
      if (args.async) return { status: 'resumed', execution_id: run.id };
      return heldReply(context, run.id, { ...args, until: 'input' });
    },
  }),

  wait: action({
    summary: 'Wait until an execution stops or needs a person.',
    access: 'view',
    args: { ...execution, ...shaping, timeout, interval },
    async run(args, context) {
      const run = await requireRun(context.service, executionId(args));
      requireSteps(await planOf(context.service, run), args.select ?? []);
      return heldReply(context, run.id, { ...args, until: 'person' });
    },
  }),

  watch: action({
    summary: 'Send the events of an execution as progress notifications until it stops.',
    access: 'view',
    args: { ...execution, timeout, interval },
    async run(args, context) {
      const id = executionId(args);
      const events: WatchedEvent[] = [];
      let count = 0;
      const take = (event: WatchedEvent) => {
        context.progress?.(progressLine(event));
        events.push(event);
        if (++count > keptEvents) events.shift();
      };
      let seq = await seqBeforeLast(context.service, await requireRun(context.service, id), keptEvents);
      const onChange = async (run: RunRow) => {
        seq = await readEvents(context, run, seq, take);
      };
      const { run } = await heldExecution(context, id, { ...args, until: 'stop', onChange });
      const { ok, ...outcome } = await outcomeReply(context, run, {});
      const timedOut = !isStopped(run.status);
      const last = { ...statusEvent(run), event: timedOut ? 'timeout' : 'final' };
      take(last);
      return {
        ok,
        id,
        error: outcome.error,
        event_count: count,
        final_event: last.event,
        terminal: { ...outcome, ...last.data },
        timed_out: timedOut,
        events: events.map((event) => ({ ...event, rawData: JSON.stringify(event.data) })),
      };
    },
  }),

  cancel: action({
    summary: 'Stop an execution with its commands and children. `finally` runs, unless `force`.',
    access: 'use',
    args: { ...execution, reason, force: flag, timeout, request_id: requestId },
    refuses: noDryRun,
    async run({ reason, force, timeout = defaultTimeoutMs, ...args }, context) {
      const runId = executionId(args);
      const cancelled = await cancelRun(context.service, context.request, { runId, reason, force });
      const { run } = await heldExecution(context, runId, { until: 'stop', timeout });
      return { execution_id: runId, status: statusName(run.status), cancelled, ...(await standingOf(context, run)) };
    },
  }),
};
