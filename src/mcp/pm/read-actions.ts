import { z } from 'zod';
import { durationMs } from '../../interpreter/duration.js';
import { textPage } from '../../service/paging.js';
import { listRuns, type RunFilter, summaryOf } from '../../service/runs/listing.js';
import { requireRun } from '../../service/runs/lookup.js';
import {
  acceptedInputs,
  attemptsPage,
  attemptView,
  childrenView,
  dependenciesOf,
  frozenDefinition,
  requireAttempt,
  stepsOf,
  waitsView,
} from '../../service/runs/run-details.js';
import { listEvents } from '../../service/runs/run-events.js';
import { outputOf, runListing, runView, storedStatuses } from '../../service/runs/run-view.js';
import type { RunRow } from '../../store/tables.js';
import { type ActionContext, action } from '../actions.js';
import { count, flag, text } from '../arguments.js';
import { textPaging } from './catalog-actions.js';
import { heldRun, holdFor, runUlid, scope, waitSeconds } from './shared.js';

const numericCursor = z
  .string()
  .regex(/^\d{1,15}$/, 'give the nextCursor of the page before')
  .optional();
const age = z
  .string()
  .refine((value) => durationMs(value) !== undefined, 'give a duration such as 30m, 12h or 7d')
  .optional();

export const runFilterArgs = {
  workflowKey: text().optional(),
  ...scope,
  status: z.enum(['pending', 'running', 'waiting', 'blocked', 'failed', 'completed', 'cancelled']).optional(),
  parentRunUlid: runUlid.optional(),
  rootRunUlid: runUlid.optional(),
  rootOnly: flag,
  query: text().optional(),
  category: text().optional(),
  since: age,
  idle: age,
};

export function runFilterOf(args: z.output<z.ZodObject<typeof runFilterArgs>>): RunFilter {
  const { workflowKey, taskKey, projectKey, contextRef, rootOnly, query, category, status } = args;
  const ago = (duration: string | undefined) =>
    duration === undefined ? undefined : Date.now() - (durationMs(duration) ?? 0);
  return {
    workflowKey,
    taskKey,
    projectKey,
    contextRef,
    rootOnly,
    query,
    category,
    parentId: args.parentRunUlid,
    rootId: args.rootRunUlid,
    statuses: status && storedStatuses(status),
    createdSince: ago(args.since),
    idleSince: ago(args.idle),
  };
}

/** Pages a step's result or, with no step, the run's output. */
async function resultPage(
  { service }: ActionContext,
  run: RunRow,
  stepKey: string | undefined,
  offset = 0,
  limitChars = 16_000,
) {
  const { outputJson, ...step } = stepKey
    ? attemptView(await requireAttempt(service, run, stepKey))
    : { outputJson: await outputOf(service, run) };
  const facts =
    'stepKey' in step ? { stepKey: step.stepKey, path: step.path, attempt: step.attempt, status: step.status } : {};
  return { run: runListing(service, run), result: { ...facts, ...textPage(outputJson, offset, limitChars) } };
}

export const readActions = {
  get_run: action({
    summary: 'Read a run: its status and result, and on request its steps, waits and children.',
    guidance:
      'The default reply is compact, for polling; waitSeconds is better still. includeWaits shows callback URLs and tokens. stepKey, offset and limitChars page one result as text (offset alone: the output of the run). limit and cursor page children, attemptsCursor attempts.',
    access: 'view',
    args: {
      runUlid,
      waitSeconds,
      includeSteps: flag,
      includeWaits: flag,
      includeChildren: flag,
      includeAcceptedInputs: flag,
      includeDefinition: flag,
      includeDependencies: flag,
      stepKey: text().optional(),
      ...textPaging,
      limit: z.int().min(1).max(500).optional(),
      cursor: text().optional(),
      attemptsCursor: numericCursor,
    },
    examples: [
      { runUlid: '<completedRunUlid>', waitSeconds: 30 },
      { runUlid: '<waitingRunUlid>', includeSteps: true, includeWaits: true },
    ],
    async run(args, context) {
      const { service, caller } = context;
      const run = await heldRun(context, args.runUlid, holdFor(args.waitSeconds));
      if ((args.stepKey ?? args.offset ?? args.limitChars) !== undefined)
        return resultPage(context, run, args.stepKey, args.offset, args.limitChars);
      const whole = Object.entries(args).some(([name, value]) => name.startsWith('include') && value);
      const pins = args.includeDependencies && { dependencyRevisionsJson: await dependenciesOf(service, run) };
      const children = args.includeChildren && (await childrenView(service, run, args.limit ?? 25, args.cursor));
      return {
        run: { ...(await runView(service, run, { whole })), ...pins },
        loopProgress: summaryOf(run).loops,
        ...(args.includeSteps && (await stepsOf(service, run))),
        ...(args.includeSteps &&
          (await attemptsPage(service, run, args.limit ?? 50, Number(args.attemptsCursor ?? 0)))),
        ...(args.includeWaits && { waits: await waitsView(service, run, caller) }),
        ...(children && { children: { ...children, runs: children.runs.map((child) => ({ ...child, ...pins })) } }),
        ...(args.includeAcceptedInputs && { acceptedInputs: await acceptedInputs(service, run) }),
        ...(args.includeDefinition && { definition: await frozenDefinition(service, run) }),
      };
    },
  }),

  list_runs: action({
    summary: 'List runs, newest first.',
    guidance:
      'category is that of the error. since (started within) and idle (in its status for at least) are durations such as 12h.',
    access: 'view',
    args: { ...runFilterArgs, limit: count(500, 20), cursor: text().optional() },
    examples: [{ workflowKey: 'demo.hello', rootOnly: true, limit: 10 }],
    async run(args, { service }) {
      const { rows, page } = await listRuns(service, runFilterOf(args), args.limit, args.cursor);
      return { runs: rows.map((run) => runListing(service, run)), page };
    },
  }),

  events: action({
    summary: 'Read the timeline of a run, oldest first.',
    guidance: 'Payloads are left out unless includePayload is true.',
    access: 'view',
    args: {
      runUlid,
      afterSeq: z.int().min(0).optional(),
      cursor: numericCursor,
      eventTypes: z.array(text()).max(50).optional(),
      includePayload: flag,
      limit: count(500, 100),
    },
    examples: [{ runUlid: '<completedRunUlid>', eventTypes: ['step_completed'], includePayload: true }],
    async run({ runUlid, cursor, afterSeq, ...query }, { service }) {
      return listEvents(service, await requireRun(service, runUlid), {
        ...query,
        afterSeq: Math.max(afterSeq ?? 0, Number(cursor ?? 0)),
      });
    },
  }),
};
