import { isEnded } from '../../interpreter/state.js';
import { type AgentRunStanding, totalUsage } from '../../store/agents/agent-runs.js';
import { deferralOf, stageIndexOf, stageRunsOf } from '../../store/agents/stages.js';
import type { StagedPlan, StagedRow } from '../../store/agents/tables.js';
import { decode } from '../../store/json-text.js';
import { findRun, summaryOf } from '../../store/runs.js';
import type { Db } from '../../store/store.js';
import type { RunRow } from '../../store/tables.js';
import { contractView, isoTime, pendingApprovalOf } from './run-view.js';

export const workflowStatuses = [
  'queued',
  'running',
  'waiting',
  'cancelling',
  'completed',
  'failed',
  'cancelled',
] as const;
export type WorkflowStatus = (typeof workflowStatuses)[number];

export interface Workflow {
  id: string;
  plan: StagedPlan;
  run: RunRow;
  attempts: AgentRunStanding[];
  revision: number;
  pendingApproval: Awaited<ReturnType<typeof pendingApprovalOf>>;
}

/** Nothing about a Workflow's progress is stored twice: all of it is read from its run and its agent runs. */
export async function loadWorkflow(db: Db, { id, runId, plan }: StagedRow): Promise<Workflow | undefined> {
  // The run is read first, so that what follows is never older than its status.
  const run = await findRun(db, runId);
  if (!run) return undefined;
  const attempts = await stageRunsOf(db, runId);
  const events = db.selectFrom('events').select('seq').where('runId', '=', runId).orderBy('seq', 'desc').limit(1);
  const eventCount = (await events.executeTakeFirst())?.seq ?? 1;
  const revision = eventCount + attempts.length + attempts.filter(({ endedAt }) => endedAt !== null).length;
  const last = attempts.at(-1);
  const pendingApproval = last && run.status === 'waiting' ? await pendingApprovalOf(db, last) : undefined;
  return { id, plan: decode(plan), run, attempts, revision, pendingApproval };
}

function statusOf({ status, cancelRequested }: RunRow): WorkflowStatus {
  if (status === 'blocked' || status === 'halted') return 'failed';
  if (cancelRequested && !isEnded(status)) return 'cancelling';
  return status === 'pending' ? 'queued' : status;
}

/** `callbackUrl` is left out for a caller who may not see tokens. */
export function stageViews({ plan, run, attempts }: Workflow, callbackUrl?: (stepKey: string) => string) {
  let isReached = true;
  return plan.stages.map(({ name, delayBeforeSeconds, deferral }, index) => {
    const own = attempts.filter(({ attemptRef }) => stageIndexOf(attemptRef) === index);
    const last = own.at(-1);
    const deferred = last && deferralOf(last);
    const status = isReached ? stageStatus(run, last) : 'pending';
    isReached = status === 'completed';
    const isOver = status === 'completed' || status === 'failed' || status === 'cancelled';
    return {
      index,
      name,
      status,
      attempts: own.length,
      delayBeforeSeconds,
      runId: last && !deferred ? last.id : null,
      deferral: deferral
        ? {
            ...deferral,
            lastReason: own.map(deferralOf).findLast(Boolean)?.reason ?? null,
            nextAttemptAt: isOver ? null : isoTime(deferred?.resumeAt),
            callbackUrl: isOver || isEnded(run.status) ? undefined : callbackUrl?.(`stage_${index}`),
          }
        : null,
      startedAt: isoTime(own[0]?.createdAt),
      completedAt: isOver ? isoTime(status === 'completed' ? last?.endedAt : run.endedAt) : null,
    };
  });
}

function stageStatus(run: RunRow, last: AgentRunStanding | undefined) {
  if (last?.status === 'completed' && !deferralOf(last)) return 'completed';
  if (run.status === 'failed' || run.status === 'cancelled') return run.status;
  if (!last) return 'pending';
  return deferralOf(last) || run.status === 'waiting' ? 'waiting' : 'running';
}

export function workflowSummary(workflow: Workflow, stages: ReturnType<typeof stageViews>) {
  const { id, plan, run, attempts, revision, pendingApproval } = workflow;
  const unfinished = stages.find(({ status }) => status !== 'completed');
  const current = isEnded(run.status) ? undefined : unfinished;
  const sleepsUntil = summaryOf(run).waitingOn.find(({ kind }) => kind === 'sleep')?.until;
  const status = statusOf(run);
  return {
    workflowId: id,
    revision,
    status,
    runUlid: run.id,
    agentId: plan.persona.agent?.id,
    agentRevision: plan.persona.agent?.revision,
    briefs: plan.briefs,
    budget: plan.budget,
    usage: totalUsage(attempts),
    outputContract: contractView(plan.outputContract),
    stageCount: stages.length,
    completedStages: unfinished?.index ?? stages.length,
    currentStage: current ?? null,
    currentRunId: current?.runId ?? null,
    waitingUntil: status === 'waiting' ? isoTime(sleepsUntil) : null,
    pendingApproval,
    failure: status === 'failed' ? failureOf(workflow, unfinished ?? stages.at(-1)) : null,
    createdAt: isoTime(run.createdAt),
    updatedAt: isoTime(run.updatedAt),
    completedAt: isoTime(run.endedAt),
  };
}

const ownCodes = ['budget_exhausted', 'workflow_unavailable', 'brief_unavailable', 'agent_unavailable'];
const cutShortMessage = 'The stage was cut short, and may be partly done. Check what it did before you start another.';

function failureOf({ run, attempts }: Workflow, stage: { index: number; runId: string | null } | undefined) {
  const attempt = attempts.find(({ id }) => id === stage?.runId);
  const runError = attempt && decode(attempt.progress).error;
  const error = runError ?? summaryOf(run).error;
  // The worker that was lost could not record it in the Run, and the journal's advice to retry is not for a stage.
  const wasCutShort = !runError && error?.category === 'interrupted';
  const { category = '', message = 'The run failed.' } = wasCutShort ? { message: cutShortMessage } : (error ?? {});
  const code = ownCodes.includes(category) ? category : runError || wasCutShort ? 'run_failed' : 'coordinator_failed';
  const nextAction = { run_failed: 'inspect_run', agent_unavailable: 'review_agent' }[code] ?? 'inspect_workflow';
  return { code, message, nextAction, stageIndex: stage?.index, runId: stage?.runId };
}
