import { z } from 'zod';
import { shownStatus } from '../../interpreter/state.js';
import { activeRevision, selectDefinition } from '../../service/catalog/lookup.js';
import { summaryOf } from '../../service/runs/listing.js';
import { attemptsPage, countAttempts } from '../../service/runs/run-details.js';
import { runView } from '../../service/runs/run-view.js';
import { rerun, type Started, startRun } from '../../service/runs/starting.js';
import { startTestRun } from '../../service/runs/test-runs.js';
import { type ActionContext, action } from '../actions.js';
import { flag, object, text } from '../arguments.js';
import { helloExample } from './catalog-actions.js';
import { fittingPage } from './pages.js';
import { clientRequestId, compileSource, heldRun, holdFor, runUlid, scope, source, waitSeconds } from './shared.js';

const common = { inputs: object.optional(), actorHandle: text().optional(), clientRequestId, waitSeconds };
/** Hosts give up on a call at 60 s. */
const testHoldSeconds = 50;

async function startReply(context: ActionContext, { runId, created }: Started, seconds: number | undefined) {
  return { run: await runView(context.service, await heldRun(context, runId, holdFor(seconds))), created };
}

export const startActions = {
  start: action({
    summary: 'Start a saved definition. The run goes on after you disconnect.',
    guidance:
      'Without a version, the newest active one runs. With waitSeconds a short run takes this one call. One run of a workflow may be active in each contextRef (else taskKey).',
    access: 'use',
    args: {
      workflowKey: text().optional(),
      version: text().optional(),
      contentHash: text().optional(),
      ...scope,
      ...common,
    },
    examples: [{ workflowKey: 'demo.hello', inputs: { who: 'Ada' }, waitSeconds: 30, clientRequestId: 'hello-1' }],
    async run(args, context) {
      const { workflowKey, version, contentHash } = args;
      const started = await startRun(context.service, context.request, async () => {
        const saved = await selectDefinition(context.service.store.db, { workflowKey, version, contentHash });
        return { ...args, revision: activeRevision(saved), family: 'pm', origin: 'start' };
      });
      return startReply(context, started, args.waitSeconds);
    },
  }),

  test_definition: action({
    summary: 'Run a definition without saving it. This is a real run with real effects, except for mocked steps.',
    guidance: `mocks maps a step key to its $.normalized envelope, or to a list with one for each pass; {"$error": "text"} fails the step, and "step.inner" mocks a step of a child. mockOnly refuses every effect that has no mock. The run pauses after maxTransitions steps (default 50); each "advance" then starts one more. The reply waits up to ${testHoldSeconds} s.`,
    access: 'full',
    args: {
      ...source,
      ...scope,
      ...common,
      mocks: object.optional(),
      mockOnly: flag,
      maxTransitions: z.int().min(1).default(50),
    },
    examples: [{ ...helloExample, mocks: { greet: { stdout: 'hello from a mock' } }, mockOnly: true }],
    async run(args, context) {
      const { service, request } = context;
      const { runId, created, validation } = await startTestRun(service, request, compileSource(args), args);
      const run = await heldRun(context, runId, {
        until: 'input',
        timeoutMs: (args.waitSeconds ?? testHoldSeconds) * 1000,
      });
      const read = (limit: number) => attemptsPage(service, run, limit);
      const { attempts, attemptsPage: page } = await fittingPage(
        context,
        { limit: 500 },
        read,
        (page) => page.attempts,
      );
      const transitions = await countAttempts(service, run);
      const { paused = false, loops } = summaryOf(run);
      const drive = { status: shownStatus(run.status), paused, transitions, maxTransitions: args.maxTransitions };
      return {
        run: await runView(service, run),
        created,
        drive,
        stepResults: attempts,
        page,
        loopProgress: loops,
        validation,
      };
    },
  }),

  rerun: action({
    summary: 'Start a separate run from an ended root run, on the same frozen revisions and scope.',
    guidance: 'inputs, if given, replaces all the inputs but the scope. To use a newer definition, use "start".',
    access: 'use',
    args: { sourceRunUlid: runUlid, ...common },
    examples: [{ sourceRunUlid: '<completedRunUlid>', inputs: { who: 'Grace' }, waitSeconds: 30 }],
    run: async (args, context) =>
      startReply(context, await rerun(context.service, context.request, args.sourceRunUlid, args), args.waitSeconds),
  }),
};
