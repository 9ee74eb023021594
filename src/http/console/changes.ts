import { Hono } from 'hono';
import { z } from 'zod';
import { type Json, parseJson } from '../../interpreter/json.js';
import { flag, text } from '../../mcp/arguments.js';
import { type Access, requireAccess } from '../../service/access.js';
import { setLifecycle } from '../../service/catalog/retirement.js';
import { editedInputs, inputFields } from '../../service/console/input-fields.js';
import { gateOf } from '../../service/console/shown-waits.js';
import { Refusal } from '../../service/refusal.js';
import type { Request } from '../../service/requests.js';
import { cancelCommand, cancelRun } from '../../service/runs/cancelling.js';
import { decideGate, overrideWait } from '../../service/runs/decisions.js';
import { deleteRun } from '../../service/runs/deletion.js';
import { requireRun } from '../../service/runs/lookup.js';
import { retryRun } from '../../service/runs/retrying.js';
import { rerun } from '../../service/runs/starting.js';
import { untilHeard, watchRun } from '../../service/runs/watching.js';
import type { Service } from '../../service/service.js';
import { deleteSessionsOf } from '../../service/sessions/deletion.js';
import { answersOf, fieldsOf, formOf } from './forms.js';
import { confirmations } from './pages/confirm.js';
import { goTo } from './replies.js';
import { type ConsoleEnv, ownPage } from './visit.js';

const reason = text(2000);
const ofStep = { step: text(), reason: reason.optional() };
const opening = { waitUlid: text(), outcome: text() };

type Submission = { form: URLSearchParams; request: Request; runId: string };
/** Without `next`, the reader stays on the page that the form was on. */
type Done = { notice: string; next?: string };

export function changeRoutes(service: Service) {
  const app = new Hono<ConsoleEnv>();

  function change(path: string, access: Access, carryOut: (submission: Submission) => Promise<Done>) {
    app.post(path, async (c) => {
      const { caller } = c.var;
      requireAccess(caller, access, 'This change');
      const form = await formOf(c);
      const { requestId } = fieldsOf(form, { requestId: text().optional() });
      const request = { caller, id: requestId, content: ['console', c.req.path, [...form]] };
      const { notice, next } = await carryOut({ form, request, runId: c.req.param('id') ?? '' });
      return goTo(c, next ?? ownPage(form.get('back')), notice);
    });
  }

  /** So that the next page shows what the change has led to. */
  const heard = (runId: string) => watchRun(service, runId, untilHeard);

  change('/runs/:id/decide', 'operator', async ({ form, request, runId }) => {
    const { title, draft, ...decision } = fieldsOf(form, {
      ...opening,
      comment: text(10_000).optional(),
      actorHandle: text().optional(),
      title: text(1000).optional(),
      draft: flag,
    });
    if (form.get('actorHandle') === '') throw new Refusal('invalid_request', 'Choose the handle to decide as.');
    const gate = await gateOf(service, runId, decision.waitUlid);
    if (gate.pullRequestProposal && decision.outcome === 'approved' && !title)
      throw new Refusal('invalid_request', 'Give the pull request a title.');
    const proposal = { title, body: form.get('body') ?? undefined, draft: draft ?? false };
    const { outcome } = await decideGate(service, request, {
      ...decision,
      runId,
      proposal,
      answers: answersOf(form, gate),
    });
    await heard(runId);
    return { notice: `Recorded as ${outcome}.` };
  });

  change('/runs/:id/override', 'operator', async ({ form, request, runId }) => {
    const override = fieldsOf(form, { ...opening, reason });
    await overrideWait(service, request, { ...override, runId, payload: payloadOf(form.get('payload')) });
    await heard(runId);
    return { notice: 'The wait was overridden.' };
  });

  change('/runs/:id/retry', 'use', async ({ form, request, runId }) => {
    await retryRun(service, request, {
      ...fieldsOf(form, { expectedAttempt: z.int().optional(), force: flag }),
      runId,
    });
    await heard(runId);
    return { notice: 'The run is going again.' };
  });

  change('/runs/:id/repeat', confirmations.repeat.access, async ({ form, request, runId }) => {
    const { step, ...rest } = fieldsOf(form, { ...ofStep, expectedAttempt: z.int().optional() });
    await retryRun(service, request, { ...rest, runId, fromStep: step });
    await heard(runId);
    return { notice: `The run is going again from ${step}.`, next: `runs/${runId}` };
  });

  change('/runs/:id/stop', confirmations.stop.access, async ({ form, request, runId }) => {
    const { step, ...rest } = fieldsOf(form, { ...ofStep, expectedAttempt: z.int() });
    await cancelCommand(service, request, { ...rest, runId, stepKey: step });
    return { notice: 'The command was asked to stop.', next: `runs/${runId}` };
  });

  change('/runs/:id/cancel', confirmations.cancel.access, async ({ form, request, runId }) => {
    await cancelRun(service, request, { ...fieldsOf(form, { reason: reason.optional() }), runId });
    await heard(runId);
    return { notice: 'The run was asked to stop.', next: `runs/${runId}` };
  });

  change('/runs/:id/rerun', confirmations.rerun.access, async ({ form, request, runId }) => {
    const fields = await inputFields(service, await requireRun(service, runId));
    const inputs = editedInputs(fields, (name) => form.get(`input.${name}`));
    const started = await rerun(service, request, runId, { inputs });
    return { notice: 'A new run has started.', next: `runs/${started.runId}` };
  });

  change('/runs/:id/delete', confirmations.delete.access, async ({ form, request, runId }) => {
    const deleted = await deleteRun(service, request, { ...fieldsOf(form, { reason }), runId });
    const { keptSessions, keptWorktrees } = await deleteSessionsOf(service, form.has('keepSessions') ? [] : deleted);
    const kept = [
      ...keptSessions.map((id) => `The session ${id} was kept: another run has a turn open in it.`),
      ...keptWorktrees.map(({ path, reason }) => `The worktree ${path} was kept: ${reason}`),
    ];
    return { notice: ['The run was deleted.', ...kept].join(' '), next: 'runs' };
  });

  change('/catalog/lifecycle', 'operator', async ({ form, request }) => {
    const { becomes, ...target } = fieldsOf(form, {
      workflowKey: text(),
      version: text(),
      expectedContentHash: text(),
      becomes: z.enum(['active', 'retired']),
      reason,
    });
    await setLifecycle(service, request, target, becomes);
    return { notice: `${target.workflowKey}@${target.version} is ${becomes}.`, next: 'catalog' };
  });

  return app;
}

function payloadOf(typed: string | null): Json | undefined {
  try {
    return typed?.trim() ? parseJson(typed) : undefined;
  } catch (error) {
    throw new Refusal('invalid_request', `The payload is not JSON: ${(error as Error).message}`);
  }
}
