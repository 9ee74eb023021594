import { briefContext } from '../../activities/agents/briefs.js';
import { directRunPlan } from '../../definitions/staged/plan.js';
import { agentRunsOf, insertAgentRun, lastOfConversation } from '../../store/agents/agent-runs.js';
import type { Tx } from '../../store/store.js';
import { Refusal } from '../refusal.js';
import { once, type Request } from '../requests.js';
import { deleteTree, purgeSoon } from '../runs/deletion.js';
import { requireLockedRun } from '../runs/lookup.js';
import { startRun } from '../runs/starting.js';
import type { Service } from '../service.js';
import { admitAgent, frozenContract, type GivenContract, startOf } from './admission.js';
import { type AgentRef, requireAgent, requireCurrentAgent } from './agents.js';
import { type BriefVersion, holdBriefs } from './briefs.js';
import { type Paging, pageBy } from './listing.js';
import { requireAgentRun } from './run-reading.js';
import { conversationView, isoTime, type RunDetails, runView } from './run-view.js';
import { cancelAndWait, requireConfirmation } from './workflows.js';

export type ConversationRef = { id: string; expectedRevision: number };

export interface DirectRun {
  agent: AgentRef;
  message: string;
  conversation?: ConversationRef;
  briefs: BriefVersion[];
  outputContract?: GivenContract;
}

export async function startDirectRun(service: Service, request: Request, start: DirectRun) {
  const { db } = service.store;
  const { message: prompt, conversation } = start;
  const { runId, created } = await startRun(service, request, async () => {
    const agent = await requireCurrentAgent(db, start.agent);
    const persona = await admitAgent(service, agent);
    const outputContract = frozenContract(start.outputContract);
    const schema = outputContract.kind === 'json' ? outputContract.schema.jsonSchema : undefined;
    return startOf(directRunPlan(), async (tx, { id, cwd }) => {
      if (conversation) await lockIdleConversation(tx, conversation, agent.id);
      const details: RunDetails = { briefs: await holdBriefs(tx, id, start.briefs), outputContract };
      const assignment = { persona, prompt, schema, cwd, details, context: await briefContext(tx.db, details.briefs) };
      const place = { runId: id, openedBy: null, attemptRef: null, conversationId: conversation?.id };
      await insertAgentRun(tx, { ...place, purpose: 'direct', assignment });
    });
  });
  const run = await agentRunsOf(db).where('runId', '=', runId).executeTakeFirst();
  if (run) return { created, run: runView(run), conversation: conversationView(run) };
  throw new Refusal('run_not_found', 'The Run that this request started has been deleted. Use a new requestKey.');
}

async function lockIdleConversation(
  tx: Tx,
  { id, expectedRevision }: ConversationRef,
  agentId?: string,
): Promise<void> {
  await tx.lock(id);
  const last = await lastOfConversation(tx.db, id);
  if (last?.purpose !== 'direct' || (agentId && last.agentId !== agentId)) {
    const message = `The Agent has no conversation ${id}. A Workflow's session is not one, and goes only with its Workflow.`;
    throw new Refusal('session_not_found', message);
  }
  if (last.seq !== expectedRevision)
    throw new Refusal(
      'branch_revision_conflict',
      `The conversation is at revision ${last.seq}, not ${expectedRevision}.`,
    );
  if (last.endedAt === null)
    throw new Refusal(
      'session_busy',
      `The Run ${last.id} of this conversation is ${last.status}. Wait for it, or cancel it.`,
    );
}

/** Cancelling a stage's Run cancels its Workflow, which could not go on without it. */
export async function cancelAgentRun(service: Service, request: Request, runId: string) {
  const refuse = (why: string) => new Refusal('run_not_cancellable', why);
  const isPastCancel = ({ status }: { status: string }) => status === 'completed' || status === 'failed';
  const run = await requireAgentRun(service, runId);
  if (run.purpose !== 'direct' && run.purpose !== 'stage')
    throw refuse(`This Run is a step of the run ${run.runId}. Cancel that with pm_workflow or gc_workflow.`);
  const after = isPastCancel(run) ? run : await cancelAndWait(service, request, run.runId);
  if (isPastCancel(after)) throw refuse(`The Run has already ${after.status}.`);
  return { cancelled: after.status === 'cancelled', runId };
}

export async function listConversations(
  { store: { db } }: Service,
  { agentId, ...paging }: Paging & { agentId?: string },
) {
  let lastRuns = agentRunsOf(db)
    .where('purpose', '=', 'direct')
    .where('seq', '=', ({ selectFrom }) =>
      selectFrom('agentRuns')
        .select(({ fn }) => fn.max('agentRuns.seq').as('seq'))
        .whereRef('agentRuns.conversationId', '=', 'standing.conversationId'),
    );
  if (agentId) lastRuns = lastRuns.where('agentId', '=', (await requireAgent(db, agentId)).id);
  const { rows, nextCursor } = await pageBy(lastRuns, 'position', paging);
  const conversations = rows.map((run) => ({
    ...conversationView(run),
    agentId: run.agentId,
    lastRunId: run.id,
    updatedAt: isoTime(run.endedAt ?? run.createdAt),
  }));
  return { conversations, nextCursor };
}

export async function deleteConversation(service: Service, request: Request, ref: ConversationRef, confirm?: boolean) {
  await once(service, request, async (tx) => {
    await lockIdleConversation(tx, ref);
    requireConfirmation(confirm, 'the conversation with all its Runs');
    for (const { runId } of await agentRunsOf(tx.db).where('conversationId', '=', ref.id).execute())
      await deleteTree(tx, await requireLockedRun(tx, runId), { actor: request.caller.name });
    return ref.id;
  });
  await purgeSoon(service);
  return { deleted: true, id: ref.id };
}
