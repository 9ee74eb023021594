import { z } from 'zod';
import { compileDefinition } from '../../definitions/compile.js';
import { requireAccess } from '../../service/access.js';
import { findWorkflow } from '../../service/agents/workflows.js';
import { requireValid } from '../../service/catalog/lookup.js';
import { revisionNamed } from '../../service/executions/workflow-choice.js';
import { familyOf } from '../../service/families.js';
import { retryOffer } from '../../service/retry-offer.js';
import { runTimeline } from '../../service/run-timeline.js';
import { deleteRun } from '../../service/runs/deletion.js';
import { requireRun } from '../../service/runs/lookup.js';
import { openWaitViews, progressOf, stepTable } from '../../service/runs/progress.js';
import { acceptedInputs, childrenView } from '../../service/runs/run-details.js';
import { runView } from '../../service/runs/run-view.js';
import { startRun } from '../../service/runs/starting.js';
import { newOutput } from '../../service/runs/step-logs.js';
import { requireSchedule } from '../../service/schedules/schedules.js';
import { tickNow } from '../../service/schedules/ticks.js';
import { deleteSessionsOf } from '../../service/sessions/deletion.js';
import { action } from '../actions.js';
import { count, flag, object, text } from '../arguments.js';
import { audit, clientRequestId, runUlid } from '../pm/shared.js';

/** Under the minute after which proxies drop a quiet request. */
const holdMs = 25_000;

export const followActions = {
  run: action({
    summary: 'Start the workflow with this name or, given `text`, the definition that the file of this name holds.',
    access: 'use',
    args: {
      name: text(),
      text: z.string().optional(),
      inputs: object.optional(),
      contextRef: text().optional(),
      clientRequestId,
    },
    async run({ name, text, inputs, contextRef }, { service, request, caller }) {
      if (text !== undefined) requireAccess(caller, 'full', 'Running a file');
      const compiled = text === undefined ? undefined : compileDefinition({ text, defaultName: name });
      const {
        runId,
        created,
        warnings = [],
      } = await startRun(service, request, async () => {
        const revision = compiled ? requireValid(compiled) : await revisionNamed(service, caller, name);
        return { revision, inputs, contextRef, family: familyOf(revision), origin: 'start' };
      });
      const run = await runView(service, await requireRun(service, runId));
      return { run, created, diagnostics: [...(compiled?.diagnostics ?? []), ...warnings] };
    },
  }),

  run_schedule: action({
    summary: 'Start the run of a schedule now, as a tick would.',
    access: 'full',
    args: { name: text() },
    async run({ name }, { service, caller }) {
      const { runId, created } = await tickNow(service, caller, await requireSchedule(service, name));
      return { run: await runView(service, await requireRun(service, runId)), created };
    },
  }),

  progress: action({
    summary: 'Wait for the next steps and waits of a run.',
    access: 'view',
    args: { runUlid, after: z.strictObject({ seq: z.int().min(0), waits: text() }).optional() },
    run: ({ runUlid, after }, { service, caller, signal }) =>
      progressOf(service, runUlid, { caller, after, signal, timeoutMs: holdMs }),
  }),

  show: action({
    summary: 'Read a run with a table of its steps, its open waits and its children.',
    access: 'view',
    args: { runUlid },
    async run({ runUlid }, { service, caller }) {
      const run = await requireRun(service, runUlid);
      return {
        run: await runView(service, run, { whole: true }),
        startedBy: run.owner,
        workflowId: (await findWorkflow(service.store.db, run.id))?.id,
        retry: await retryOffer(service, run),
        ...(await stepTable(service, run)),
        decisions: (await acceptedInputs(service, run)).flatMap(({ stepKey, outcome, actorHandle, comment }) =>
          actorHandle ? { stepKey, outcome, actorHandle, comment } : [],
        ),
        waits: await openWaitViews(service, run, caller),
        children: await childrenView(service, run, 25),
      };
    },
  }),

  events: action({
    summary: 'Read the latest events of a run, newest first.',
    access: 'view',
    args: { runUlid, limit: count(100_000, 100) },
    run: async ({ runUlid, limit }, { service }) => runTimeline(service, await requireRun(service, runUlid), limit),
  }),

  open_waits: action({
    summary: 'List the open waits of a run and its descendants.',
    access: 'view',
    args: { runUlid, stepKey: text().optional() },
    run: async ({ runUlid, stepKey }, { service, caller }) => ({
      waits: await openWaitViews(service, await requireRun(service, runUlid), caller, stepKey),
    }),
  }),

  logs: action({
    summary: 'Read what the steps of a run have written since the last call.',
    access: 'view',
    args: {
      runUlid,
      stepKey: text().optional(),
      after: z
        .strictObject({ since: z.int(), read: z.record(z.string(), z.union([z.int().min(0), z.literal('all')])) })
        .optional(),
    },
    run: async ({ runUlid, stepKey, after }, { service }) =>
      newOutput(service, await requireRun(service, runUlid), stepKey, after),
  }),

  delete: action({
    summary: 'Delete a stopped run with its descendants and, unless they are kept, the sessions that they launched.',
    access: 'full',
    args: { runUlid, keepSessions: flag, actorHandle: audit.actorHandle, reason: audit.reason },
    async run({ runUlid: runId, keepSessions, ...by }, { service, request }) {
      const deletedRunUlids = await deleteRun(service, request, { runId, ...by });
      return { deletedRunUlids, ...(await deleteSessionsOf(service, keepSessions ? [] : deletedRunUlids)) };
    },
  }),
};
