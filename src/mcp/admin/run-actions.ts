import { z } from 'zod';
import { retryOffer } from '../../service/retry-offer.js';
import { decideGate } from '../../service/runs/decisions.js';
import { requireRun } from '../../service/runs/lookup.js';
import { retryRun } from '../../service/runs/retrying.js';
import { runView } from '../../service/runs/run-view.js';
import { untilHeard } from '../../service/runs/watching.js';
import { action } from '../actions.js';
import { flag, object, text } from '../arguments.js';
import { audit, holdFor, runReply, runUlid, waitSeconds } from '../pm/shared.js';

export const runActions = {
  decide: action({
    summary: 'Approve, reject or answer a human gate or a tool approval.',
    access: 'operator',
    args: {
      runUlid,
      stepKey: text().optional(),
      waitUlid: text().optional(),
      outcome: z.enum(['approved', 'rejected', 'answered']),
      comment: text(10_000).optional(),
      answers: object.optional(),
      proposal: z
        .strictObject({ title: text(1000).optional(), body: z.string().max(100_000).optional(), draft: flag })
        .optional(),
      actorHandle: audit.actorHandle,
      clientRequestId: audit.clientRequestId,
      waitSeconds,
    },
    async run(args, context) {
      const input = await decideGate(context.service, context.request, { ...args, runId: args.runUlid });
      return { input, ...(await runReply(context, args.runUlid, holdFor(args.waitSeconds, untilHeard))) };
    },
  }),

  retry_offer: action({
    summary: 'Read a run with what a retry of it would meet.',
    access: 'view',
    args: { runUlid },
    async run({ runUlid }, { service }) {
      const run = await requireRun(service, runUlid);
      return { run: await runView(service, run), retry: await retryOffer(service, run) };
    },
  }),

  retry: action({
    summary: 'Repeat what stopped a run of any family.',
    access: 'use',
    args: { runUlid, stepKey: text().optional(), fromStep: text().optional(), force: flag, ...audit, waitSeconds },
    async run(args, context) {
      await retryRun(context.service, context.request, { ...args, runId: args.runUlid });
      return runReply(context, args.runUlid, holdFor(args.waitSeconds, untilHeard));
    },
  }),
};
