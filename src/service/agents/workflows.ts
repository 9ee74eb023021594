import { isEnded } from '../../interpreter/state.js';
import { answerOf } from '../../store/agents/agent-runs.js';
import type { Db } from '../../store/store.js';
import type { RunRow } from '../../store/tables.js';
import { type Caller, hasAccess } from '../access.js';
import { Refusal } from '../refusal.js';
import { once, type Request } from '../requests.js';
import { cancelRun } from '../runs/cancelling.js';
import { deleteTree, purgeSoon } from '../runs/deletion.js';
import { requireLockedRun } from '../runs/lookup.js';
import { watchRun } from '../runs/watching.js';
import type { Service } from '../service.js';
import { requireAgent } from './agents.js';
import { type Paging, pageBy } from './listing.js';
import { type ContentPage, contentView, deliverableView, sessionView } from './run-view.js';
import { loadWorkflow, stageViews, type Workflow, type WorkflowStatus, workflowSummary } from './workflow-view.js';

/** A coding agent may take several seconds to stop. */
const cancelWaitMs = 15_000;

export type WorkflowRef = { workflowId: string; revision: number };

/** By its own id, or by that of its run. */
export async function findWorkflow(db: Db, id: string): Promise<Workflow | undefined> {
  const column = id.startsWith('workflow_') ? 'id' : 'runId';
  const row = await db.selectFrom('stagedWorkflows').selectAll().where(column, '=', id).executeTakeFirst();
  return row && loadWorkflow(db, row);
}

async function requireWorkflow(db: Db, id: string): Promise<Workflow> {
  const workflow = await findWorkflow(db, id);
  if (workflow) return workflow;
  throw new Refusal('workflow_not_found', `There is no Workflow ${id}: the id is wrong, or it was deleted.`);
}

function stagesOf({ callbacks }: Service, caller: Caller, workflow: Workflow) {
  const callbackUrl = (waitId: string) => callbacks.url({ runId: workflow.run.id, waitId });
  return stageViews(workflow, hasAccess(caller, 'use') ? callbackUrl : undefined);
}

export function summarize(service: Service, caller: Caller, workflow: Workflow) {
  const summary = workflowSummary(workflow, stagesOf(service, caller, workflow));
  return { ...summary, temporalUrl: service.temporal.linkTo(workflow.run) };
}

interface WorkflowInspection extends ContentPage {
  workflowId: string;
  includePrompts?: boolean;
  includeDeliverable?: boolean;
  waitSeconds: number;
}

export async function inspectWorkflow(
  service: Service,
  caller: Caller,
  asked: WorkflowInspection,
  signal?: AbortSignal,
) {
  const { db } = service.store;
  let workflow = await requireWorkflow(db, asked.workflowId);
  if (asked.waitSeconds > 0) {
    await watchRun(service, workflow.run.id, { until: 'person', timeoutMs: asked.waitSeconds * 1000, signal });
    workflow = await requireWorkflow(db, workflow.id);
  }
  const { id: workflowId, plan, run, attempts } = workflow;
  const last = attempts.at(-1);
  const answer = last && run.status === 'completed' ? await answerOf(db, last) : undefined;
  const provenance = { workflowId, runId: last?.id, stageIndex: plan.stages.length - 1 };
  const artifactId = workflowId.replace(/^workflow/, 'artifact');
  return {
    ...summarize(service, caller, workflow),
    objective: plan.objective,
    stages: stagesOf(service, caller, workflow).map((stage) =>
      asked.includePrompts ? { ...stage, prompt: plan.stages[stage.index]?.prompt } : stage,
    ),
    session: last ? sessionView(last) : null,
    deliverable:
      last && answer !== undefined
        ? { artifactId, ...provenance, ...deliverableView(last, plan.outputContract, answer) }
        : null,
    ...(asked.includeDeliverable && { outputContractDetail: plan.outputContract, ...contentView(answer, asked) }),
  };
}

export async function listWorkflows(
  service: Service,
  caller: Caller,
  { agentId, status, ...paging }: Paging & { agentId?: string; status?: WorkflowStatus | 'active' },
) {
  const { db } = service.store;
  let query = db.selectFrom('stagedWorkflows').innerJoin('runs', 'runs.id', 'runId').selectAll('stagedWorkflows');
  if (agentId) query = query.where('agentId', '=', (await requireAgent(db, agentId)).id);
  if (status === 'active' || status === 'cancelling') query = query.where('endedAt', 'is', null);
  else if (status) query = query.where('status', '=', status === 'queued' ? 'pending' : status);
  if (status === 'cancelling') query = query.where('cancelRequested', '=', 1);
  if (status === 'queued' || status === 'running' || status === 'waiting')
    query = query.where('cancelRequested', '=', 0);
  const { rows, nextCursor } = await pageBy(query, 'runId', paging);
  const workflows = await Promise.all(rows.map((row) => loadWorkflow(db, row)));
  return {
    workflows: workflows.flatMap((workflow) => (workflow ? summarize(service, caller, workflow) : [])),
    nextCursor,
  };
}

function revisionConflict({ revision }: Workflow, given: number): Refusal {
  const message = `The Workflow is at revision ${revision}, not ${given}. Inspect it, and use the Workflow that is returned.`;
  return new Refusal('revision_conflict', message);
}

/** A running Workflow changes by itself, so any revision that it has had will do. */
export async function cancelWorkflow(service: Service, request: Request, { workflowId, revision }: WorkflowRef) {
  const { db } = service.store;
  const before = await requireWorkflow(db, workflowId);
  if (!isEnded(before.run.status) && revision > before.revision) throw revisionConflict(before, revision);
  await cancelAndWait(service, request, before.run.id);
  const workflow = summarize(service, request.caller, await requireWorkflow(db, workflowId));
  if (workflow.status !== 'completed' && workflow.status !== 'failed')
    return { cancelled: workflow.status === 'cancelled', workflow };
  throw new Refusal('workflow_busy', `The Workflow has already ${workflow.status}, so there is nothing to cancel.`);
}

/** Gives the run once it has stopped or, if no worker is there to stop it, as it stands. */
export async function cancelAndWait(service: Service, request: Request, runId: string): Promise<RunRow> {
  await cancelRun(service, request, { runId });
  return watchRun(service, runId, { until: 'stop', timeoutMs: cancelWaitMs });
}

export function requireConfirmation(confirm: boolean | undefined, what: string): void {
  if (confirm) return;
  const message = `This deletes ${what} for good. Ask the owner, and if they agree, call again with confirm: true.`;
  throw new Refusal('confirmation_required', message);
}

export async function deleteWorkflow(service: Service, request: Request, ref: WorkflowRef, confirm?: boolean) {
  const { result: workflowId } = await once(service, request, async (tx) => {
    const workflow = await requireWorkflow(tx.db, ref.workflowId);
    if (workflow.revision !== ref.revision) throw revisionConflict(workflow, ref.revision);
    if (!isEnded(workflow.run.status))
      throw new Refusal('workflow_busy', 'The Workflow has not ended. Cancel it or let it finish, then delete it.');
    requireConfirmation(confirm, 'the Workflow with its prompts, session, Runs and deliverable');
    await deleteTree(tx, await requireLockedRun(tx, workflow.run.id), { actor: request.caller.name });
    return workflow.id;
  });
  await purgeSoon(service);
  return { deleted: true, workflowId };
}
