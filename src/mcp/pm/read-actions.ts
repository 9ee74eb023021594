import { z } from 'zod';
import { durationWithUnitMs } from '../../service/durations.js';
import { textPage } from '../../service/paging.js';
import { listRuns, type RunFilter } from '../../service/runs/listing.js';
import { requireRun } from '../../service/runs/lookup.js';
import { listEvents } from '../../service/runs/run-events.js';
import { loopProgress, runListing, runView, storedStatuses } from '../../service/runs/run-view.js';
import { storedValue, valueParts } from '../../service/runs/stored-values.js';
import { action } from '../actions.js';
import { count, flag, text, ulidCursor } from '../arguments.js';
import { defaultPageChars, fittingPage, numericCursor, textPaging } from './pages.js';
import { collectionArgs, collectionsOf } from './run-collections.js';
import { heldRun, holdFor, runUlid, scope, waitSeconds } from './shared.js';

const age = z
  .string()
  .refine((value) => durationWithUnitMs(value) !== undefined, 'give a duration with its unit, such as 30m, 12h or 7d')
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
    duration === undefined ? undefined : Date.now() - (durationWithUnitMs(duration) ?? 0);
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

/** Any of these asks for a page of one value in place of the run. */
const valueArgs = {
  stepKey: text().optional(),
  stepRunUlid: text().optional(),
  inputUlid: text().optional(),
  part: z.enum(valueParts).optional(),
  ...textPaging,
};

export const readActions = {
  get_run: action({
    summary: 'Read a run: its status and result, and on request its steps, waits and children.',
    guidance:
      'The default reply is compact, for polling; waitSeconds is better still. includeWaits shows callback URLs and tokens. stepKey, offset and limitChars page one result as text (offset alone: the output of the run). Each list has a page: give its nextCursor as stepsCursor, attemptsCursor, waitsCursor, acceptedInputsCursor or, for children, cursor.',
    access: 'view',
    args: { runUlid, waitSeconds, ...collectionArgs, ...valueArgs },
    examples: [
      { runUlid: '<completedRunUlid>', waitSeconds: 30 },
      { runUlid: '<waitingRunUlid>', includeSteps: true, includeWaits: true },
    ],
    async run(args, context) {
      const { service } = context;
      const run = await heldRun(context, args.runUlid, holdFor(args.waitSeconds));
      if (Object.keys(valueArgs).some((name) => name in args)) {
        const { value, ...place } = await storedValue(service, run, args);
        const page = textPage(value, args.offset ?? 0, args.limitChars ?? defaultPageChars);
        return { run: runListing(service, run), result: { ...place, ...page } };
      }
      const whole = Object.entries(args).some(([name, value]) => name.startsWith('include') && value);
      const { pins, ...collections } = await collectionsOf(context, run, args);
      const view = await runView(service, run, { whole });
      return { run: { ...view, ...pins }, loopProgress: loopProgress(run, { whole }), ...collections };
    },
  }),

  list_runs: action({
    summary: 'List runs, newest first.',
    guidance:
      'category is that of the error. since (started within) and idle (in its status for at least) are durations such as 12h.',
    access: 'view',
    args: { ...runFilterArgs, limit: count(500, 20), cursor: ulidCursor },
    examples: [{ workflowKey: 'demo.hello', rootOnly: true, limit: 10 }],
    run(args, context) {
      const { service } = context;
      const read = async (limit: number) => {
        const { rows, page } = await listRuns(service, runFilterOf(args), limit, args.cursor);
        return { runs: rows.map((run) => runListing(service, run)), page };
      };
      return fittingPage(context, args, read, (page) => page.runs);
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
    async run(args, context) {
      const run = await requireRun(context.service, args.runUlid);
      const afterSeq = Math.max(args.afterSeq ?? 0, Number(args.cursor ?? 0));
      const read = (limit: number) => listEvents(context.service, run, { ...args, afterSeq, limit });
      return fittingPage(context, args, read, (page) => page.events);
    },
  }),
};
