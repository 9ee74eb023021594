import { z } from 'zod';
import type { Json } from '../../interpreter/json.js';
import { Refusal } from '../../service/refusal.js';
import { recordInput } from '../../service/runs/callbacks.js';
import { advanceRun, cancelCommand, cancelRun } from '../../service/runs/cancelling.js';
import { overrideWait } from '../../service/runs/decisions.js';
import { deleteRun } from '../../service/runs/deletion.js';
import { fromJsonText, looksLikeCollection } from '../../service/runs/json-text.js';
import { openWaitViews } from '../../service/runs/progress.js';
import { retryRun } from '../../service/runs/retrying.js';
import { loopProgress, runView } from '../../service/runs/run-view.js';
import { brieflyMs, untilHeard } from '../../service/runs/watching.js';
import { action } from '../actions.js';
import { flag, text } from '../arguments.js';
import { audit, clientRequestId, heldRun, holdFor, reason, runReply, runUlid, waitSeconds } from './shared.js';

const optionalText = text().optional();
const attemptNumber = z.int().min(1);

/** Any JSON. It is advertised as an object, so the JSON text of an object or a list is decoded. */
const payload = z
  .custom<Json>((value) => typeof value !== 'string' || !looksLikeCollection(value) || fromJsonText(value) === value)
  .meta({ type: 'object' })
  .optional();

export const changeActions = {
  input: action({
    summary: 'Complete a callback wait. It cannot decide a human gate.',
    guidance: 'get_run with includeWaits shows the token. A POST to the callbackUrl does the same from anywhere.',
    access: 'use',
    args: {
      runUlid,
      stepKey: optionalText,
      waitUlid: optionalText,
      callbackToken: text(4000).optional(),
      kind: z.enum(['callback']).optional(),
      origin: optionalText,
      outcome: optionalText,
      payload,
      sourceSessionUlid: optionalText,
      taskKey: optionalText,
      reviewId: optionalText,
      assignmentId: optionalText,
      clientRequestId,
      waitSeconds,
    },
    examples: [
      {
        runUlid: '<waitingRunUlid>',
        callbackToken: '<callbackToken>',
        outcome: 'done',
        payload: { id: 7 },
        waitSeconds: 30,
      },
    ],
    async run(args, context) {
      const input = await recordInput(context.service, context.request, {
        ...args,
        runId: args.runUlid,
        payload: args.payload ?? null,
      });
      return { input, ...(await runReply(context, args.runUlid, holdFor(args.waitSeconds, untilHeard))) };
    },
  }),

  advance: action({
    summary: 'Wait briefly for the run to move on. In a paused test run, start one more step.',
    guidance: 'Runs move by themselves, so this never executes anything twice. Prefer get_run with waitSeconds.',
    access: 'use',
    args: { runUlid, clientRequestId },
    examples: [{ runUlid: '<waitingRunUlid>' }],
    async run({ runUlid }, context) {
      await advanceRun(context.service, context.request, runUlid);
      const run = await heldRun(context, runUlid, { until: 'idle', timeoutMs: brieflyMs });
      const wait = (await openWaitViews(context.service, run, context.caller)).find((open) => open.runUlid === runUlid);
      return {
        run: await runView(context.service, run),
        loopProgress: loopProgress(run),
        wait,
        callbackToken: wait?.callbackToken,
      };
    },
  }),

  retry_step: action({
    summary: 'Give a blocked or failed step another attempt, in the same run.',
    guidance:
      'expectedAttempt is the latest attempt, from get_run with includeSteps. A command runs as the saved definition now has it (command, cwd, env, timeoutSeconds). Retrying a child resumes its parents.',
    access: 'use',
    args: {
      runUlid,
      stepKey: text(),
      expectedAttempt: attemptNumber,
      expectedContentHash: optionalText,
      ...audit,
      waitSeconds,
    },
    examples: [{ runUlid: '<blockedRunUlid>', stepKey: 'check', expectedAttempt: 1, reason: 'The disk is back.' }],
    async run(args, context) {
      const { created } = await retryRun(context.service, context.request, { ...args, runId: args.runUlid });
      return { ...(await runReply(context, args.runUlid, holdFor(args.waitSeconds, untilHeard))), created };
    },
  }),

  cancel: action({
    summary: 'Cancel a run with its children and commands or, with stepKey and expectedAttempt, stop one command.',
    guidance:
      'Effects are never undone. cascade: false is accepted only when no child is active. A run that has ended stays as it is.',
    access: 'use',
    args: { runUlid, cascade: flag, stepKey: optionalText, expectedAttempt: attemptNumber.optional(), ...audit },
    examples: [{ runUlid: '<waitingRunUlid>', reason: 'No longer needed.' }],
    async run({ runUlid: runId, stepKey, expectedAttempt, ...args }, context) {
      const { service, request } = context;
      if (stepKey === undefined && expectedAttempt === undefined) {
        const cancelled = await cancelRun(service, request, { ...args, runId });
        return { ...(await runReply(context, runId, { until: 'stop', timeoutMs: brieflyMs })), cancelled };
      }
      if (stepKey === undefined || expectedAttempt === undefined || args.cascade !== undefined) {
        throw new Refusal(
          'invalid_request',
          'To stop one command give both stepKey and expectedAttempt, and leave out cascade.',
        );
      }
      await cancelCommand(service, request, { ...args, runId, stepKey, expectedAttempt });
      return runReply(context, runId, { until: 'idle', timeoutMs: brieflyMs });
    },
  }),

  override_wait: action({
    summary: 'Settle a wait whose normal way is closed. Operators only.',
    access: 'operator',
    args: { runUlid, stepKey: text(), outcome: text(), payload, ...audit, reason, waitSeconds },
    examples: [{ runUlid: '<waitingRunUlid>', stepKey: 'reply', outcome: 'done', reason: 'Confirmed by phone.' }],
    async run(args, context) {
      const input = await overrideWait(context.service, context.request, { ...args, runId: args.runUlid });
      return { input, ...(await runReply(context, input.runUlid, holdFor(args.waitSeconds, untilHeard))) };
    },
  }),

  delete_run: action({
    summary: 'Delete a stopped run and its descendants for good, with their Temporal histories.',
    guidance: 'Cancel pending, running and waiting runs first. A child that its parent may still need is refused.',
    access: 'full',
    args: { runUlid, ...audit, reason },
    examples: [{ runUlid: '<completedRunUlid>', reason: 'Test data.' }],
    async run(args, { service, request }) {
      return {
        deleted: true,
        runUlid: args.runUlid,
        deletedRunUlids: await deleteRun(service, request, { ...args, runId: args.runUlid }),
      };
    },
  }),
};
