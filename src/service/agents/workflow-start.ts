import { briefContext } from '../../activities/agents/briefs.js';
import { maxDeferrals } from '../../activities/agents/checkpoint.js';
import { estimateTokens } from '../../activities/agents/model-turn.js';
import { stagePrompt } from '../../activities/agents/stage.js';
import { stagedPlan } from '../../definitions/staged/plan.js';
import { prefixedId } from '../../store/agents/agents.js';
import type { Budget, Limits, Stage, StagedPlan } from '../../store/agents/tables.js';
import { encode } from '../../store/json-text.js';
import type { Db } from '../../store/store.js';
import { Refusal } from '../refusal.js';
import type { Request } from '../requests.js';
import { startRun } from '../runs/starting.js';
import type { Service } from '../service.js';
import { admitAgent, frozenContract, type GivenContract, startOf } from './admission.js';
import { type AgentRef, requireCurrentAgent } from './agents.js';
import { type BriefVersion, holdBriefs } from './briefs.js';
import { findWorkflow, summarize } from './workflows.js';

export interface WorkflowStart {
  agent: AgentRef;
  objective: string;
  stages: Stage[];
  briefs: BriefVersion[];
  outputContract?: GivenContract;
  budget?: Partial<Budget>;
}

export async function startWorkflow(service: Service, request: Request, start: WorkflowStart) {
  const { db } = service.store;
  const { objective, stages } = start;
  const { runId, created } = await startRun(service, request, async () => {
    const agent = await requireCurrentAgent(db, start.agent);
    const persona = await admitAgent(service, agent);
    const budget = budgetOf(persona.limits, start);
    const outputContract = frozenContract(start.outputContract);
    const names = stages.map(({ name, deferral }) => ({ name, isDeferrable: deferral !== undefined }));
    return startOf(stagedPlan(names), async (tx, run) => {
      const briefs = await holdBriefs(tx, run.id, start.briefs);
      const plan = {
        objective,
        stages,
        briefs,
        budget,
        outputContract,
        persona,
        conversationId: prefixedId('session'),
      };
      await requireBriefsFit(tx.db, plan);
      const row = { id: prefixedId('workflow'), runId: run.id, agentId: agent.id, plan: encode<StagedPlan>(plan) };
      await tx.db.insertInto('stagedWorkflows').values(row).execute();
    });
  });
  const workflow = await findWorkflow(db, runId);
  if (workflow) return { created, workflow: summarize(service, request.caller, workflow) };
  throw new Refusal(
    'workflow_deleted',
    'The Workflow that this request started has been deleted. Use a new requestKey.',
  );
}

function budgetOf(limits: Limits, { stages, budget: asked = {} }: WorkflowStart): Budget {
  const runs = stages.length + (stages.some(({ deferral }) => deferral) ? maxDeferrals : 0);
  const perRun = {
    ...limits,
    maxToolCalls: Math.min(limits.maxToolCalls, limits.integrations?.maxCallsPerRun ?? Infinity),
  };
  const amountOf = (name: Exclude<keyof Budget, 'maxInputTokens'>) => {
    const [most, amount] = [perRun[name] * runs, asked[name]];
    if (amount === undefined || amount <= most) return amount ?? most;
    const message = `budget.${name} may only lower the budget, and the Agent's limits allow ${most} (${perRun[name]} for each of ${runs} Runs).`;
    throw new Refusal('invalid_request', message);
  };
  return {
    maxDurationSeconds: amountOf('maxDurationSeconds'),
    maxModelTokens: amountOf('maxModelTokens'),
    maxToolCalls: amountOf('maxToolCalls'),
    maxTurns: amountOf('maxTurns'),
    maxInputTokens: asked.maxInputTokens,
  };
}

/** Every stage is sent the Briefs at least once. */
async function requireBriefsFit(db: Db, plan: StagedPlan): Promise<void> {
  const { maxInputTokens } = plan.budget;
  if (maxInputTokens === undefined || plan.briefs.length === 0 || plan.persona.model.provider === 'acp') return;
  const context = await briefContext(db, plan.briefs);
  const needed = estimateTokens(plan.stages.map((_, index) => [context, stagePrompt(plan, index)]));
  if (needed <= maxInputTokens) return;
  const message = `With these Briefs the stages need about ${needed} input tokens, and budget.maxInputTokens is ${maxInputTokens}.`;
  throw new Refusal('brief_context_too_large', message);
}
