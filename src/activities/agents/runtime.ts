import type { EffectResult } from '../../interpreter/effect.js';
import { StepFailure, toStepError } from '../../interpreter/failure.js';
import { asText } from '../../interpreter/json.js';
import { insertAgentRun, isNextInConversation, type NewAgentRun, transcriptOf } from '../../store/agents/agent-runs.js';
import type { AgentRunRow } from '../../store/agents/tables.js';
import { isStoreFault } from '../../store/faults.js';
import { decodeIfAny } from '../../store/json-text.js';
import { lockRun } from '../../store/runs.js';
import type { Tx } from '../../store/store.js';
import type { RunRow } from '../../store/tables.js';
import type { Effect, EffectContext } from '../effect.js';
import { unlessStopped } from '../effects/stopping.js';
import { redactResult } from '../redaction.js';
import { modelTurn } from './model-turn.js';
import type { Purpose } from './purpose.js';
import { sealAssignment } from './sealed-text.js';
import { pendingCall, toolTurn } from './tool-turn.js';
import { grantedTools } from './toolbox.js';
import { type AgentDependencies, AgentTurn } from './turn.js';

const queuePollMs = { least: 250, most: 10_000 };

type Work = (turn: AgentTurn) => Promise<EffectResult>;
export type Opening = Pick<NewAgentRun, 'purpose' | 'conversationId' | 'assignment'>;

/**
 * Advances agent runs, by one model call or one tool call for each effect. A turn's work and its result are saved in
 * one transaction, so an effect that is executed again finds its result and repeats nothing.
 */
export class AgentRuntime {
  /** The effect `agent`, which takes every turn after the first. Its argument is the agent run's `id`. */
  readonly effect: Effect = { ...this.effectOf(advance), isRepeatSafe: () => true };

  constructor(
    readonly dependencies: AgentDependencies,
    private readonly purposes: Record<string, Purpose>,
  ) {}

  /** Opens an agent run and takes its first turn. The effect that calls this may be repeated: `open` is asked once. */
  async begin(context: EffectContext, open: () => Promise<Opening>): Promise<EffectResult> {
    const { store } = this.dependencies;
    const { runId, ref: openedBy, attemptRef } = context;
    const opened = store.db.selectFrom('agentRuns').selectAll().where('runId', '=', runId);
    let run = await opened.where('openedBy', '=', openedBy).executeTakeFirst();
    if (!run) {
      const opening = await open();
      const assignment = sealAssignment(opening.assignment, context);
      run = await store.write(async (tx) => {
        await lockLiveRun(tx, runId);
        return insertAgentRun(tx, { ...opening, assignment, runId, openedBy, attemptRef });
      });
    }
    return this.take(run, context, advance);
  }

  /** An effect that does `work` for the agent run named by its argument `id`, such as a coding agent's whole turn. */
  effectOf(work: Work): Effect {
    return {
      run: async ({ id }, context) => {
        const runs = this.dependencies.store.db.selectFrom('agentRuns').selectAll();
        const run = await runs.where('id', '=', asText(id)).where('runId', '=', context.runId).executeTakeFirst();
        if (!run) throw new StepFailure('agent_run_missing', 'The agent run has been deleted.', { retry: 'never' });
        return this.take(run, context, work);
      },
    };
  }

  private async take(run: AgentRunRow, context: EffectContext, work: Work): Promise<EffectResult> {
    const receipt = decodeIfAny(run.receipt);
    if (receipt?.result && (receipt.ref === context.ref || run.status === 'failed')) return receipt.result;
    const purpose = this.purposes[run.purpose];
    if (!purpose) throw new StepFailure('effect_unknown', `This worker cannot run "${run.purpose}" steps. Upgrade it.`);
    const entries = run.status === 'queued' ? [] : await transcriptOf(this.dependencies.store.db, run.id);
    const turn = new AgentTurn(this.dependencies, context, purpose, run, entries);
    // The engine knows why it stopped a turn, and whether the turn will be taken again.
    const stopped = new StepFailure('cancelled', 'The turn was stopped.');
    const result = await work(turn).catch((thrown) => {
      if (context.signal.aborted) throw stopped;
      if (isStoreFault(thrown)) throw thrown;
      return turn.fail(toStepError(thrown, 'agent_failed'));
    });
    await turn.save(redactResult(result, context.redact));
    if (context.signal.aborted && result.status === 'continues') throw stopped;
    return result;
  }
}

/** An effect can outlast its run by a moment, and must add nothing to one that may already have been deleted. */
export async function lockLiveRun(tx: Tx, runId: string): Promise<RunRow> {
  const run = await lockRun(tx, runId);
  if (run?.endedAt === null) return run;
  throw new StepFailure('cancelled', 'The run was stopped.');
}

async function advance(turn: AgentTurn): Promise<EffectResult> {
  if (turn.run.status === 'queued') return admit(turn);
  const call = pendingCall(turn);
  const tool = turn.tools.find(({ name }) => name === call?.name);
  return call && tool ? toolTurn(turn, call, tool) : modelTurn(turn);
}

/** The longer a wait for another turn has lasted, the less often it looks. */
export function nextLookAt(waitingSince: number): number {
  const waitMs = Math.min(Math.max((Date.now() - waitingSince) / 4, queuePollMs.least), queuePollMs.most);
  return Date.now() + Math.round(waitMs);
}

async function admit(turn: AgentTurn): Promise<EffectResult> {
  const { run, assignment, context } = turn;
  const { store, connections } = turn.dependencies;
  if (!(await isNextInConversation(store.db, run)))
    return turn.next('waiting for the conversation', { until: nextLookAt(run.createdAt) });
  Object.assign(run, { status: 'running', startedAt: Date.now() });
  turn.entries.push({ role: 'user', text: assignment.prompt });
  const { model, connections: grants } = assignment.persona;
  const taken = turn.runtimeTools.map(({ name }) => name);
  const list = (signal: AbortSignal) =>
    unlessStopped(grantedTools(connections, grants, context.fillSecrets, taken), signal);
  turn.tools = (await turn.beforeDeadline(list)).map((tool) => ({
    ...tool,
    name: context.redact(tool.name),
    description: context.redact(tool.description),
    inputSchema: context.redact(tool.inputSchema),
  }));
  if (model.provider === 'acp') return turn.askModel();
  await turn.saveStart();
  return modelTurn(turn);
}
