import type { StopReason } from '@agentclientprotocol/sdk';
import type { EffectResult } from '../../interpreter/effect.js';
import { StepFailure } from '../../interpreter/failure.js';
import { hashOf } from '../../store/ids.js';
import type { AgentTurn } from '../agents/turn.js';
import { inheritedEnvironment, stepVariables, workingDirectory } from '../processes/launch.js';
import type { Launch } from '../processes/protocol.js';
import type { ModelConfig } from '../settings.js';
import type { AgentListener, AgentProcess } from './agent-process.js';
import { earlierSession, placeOf, promptFor, redactEarlierSecrets } from './continuation.js';
import { Operator } from './operator.js';
import { answerPermission } from './permissions.js';
import { servedTools } from './served-tools.js';
import { qualifiedName, serveTools } from './tool-server.js';
import { TurnClock } from './turn-clock.js';
import { TurnRecord } from './turn-record.js';

const unfinished: Record<Exclude<StopReason, 'end_turn'>, [category: string, message: string]> = {
  max_tokens: ['output_truncated', 'The coding agent stopped at its token limit, so its answer was not used.'],
  max_turn_requests: ['budget_exhausted', 'The coding agent stopped at its own limit of model calls.'],
  refusal: ['model_refused', 'The coding agent refused to go on.'],
  cancelled: ['coding_agent_failed', 'The coding agent gave up its turn.'],
};

/** One whole turn, in a process of its own. One that is cut short is never repeated unasked. */
export async function codingTurn(turn: AgentTurn): Promise<EffectResult> {
  const record = new TurnRecord(turn);
  const stopReason = await runAgent(turn, record);
  if (stopReason !== 'end_turn') throw new StepFailure(...unfinished[stopReason]);
  if (record.isEmpty && !turn.purpose.needsNoAnswer?.(turn))
    throw new StepFailure('output_empty', 'The coding agent ended its turn without a word or a tool call.');
  return turn.conclude(record.finalMessage);
}

async function runAgent(turn: AgentTurn, record: TurnRecord): Promise<StopReason> {
  const { AgentProcess } = await import('./agent-process.js');
  const launch = launchOf(turn);
  await redactEarlierSecrets(turn);
  const clock = new TurnClock(turn);
  const operator = new Operator(turn, clock);
  const tools = servedTools(turn, operator);
  const rules = { allow: turn.assignment.persona.allow, servedTools: tools.map(qualifiedName), operator, record };
  const listener: AgentListener = {
    onPermission: (request, withdrawn) => answerPermission(request, rules, AbortSignal.any([clock.signal, withdrawn])),
    onUpdate(update) {
      try {
        if (!clock.signal.aborted) record.take(update);
      } catch (thrown) {
        clock.end(thrown);
      }
    },
  };
  let served: Awaited<ReturnType<typeof serveTools>> | undefined;
  let agent: AgentProcess | undefined;
  try {
    served = await serveTools(tools);
    const child = await turn.dependencies.supervisor.start(launch, { isLeased: true });
    agent = new AgentProcess(child, clock.signal, listener);
    const earlier = await earlierSession(turn);
    const setting = { cwd: launch.cwd, mcpServers: served.servers };
    const { sessionId: id, isContinued } = await agent.openSession(setting, earlier?.id);
    const prompt = await promptFor(turn, isContinued ? earlier : undefined);
    const session = { id, place: placeOf(turn) };
    // Saved before the prompt goes out, so that a retry after a crash finds what the agent remembers.
    turn.progress.notes.codingSession = session;
    if (!(await turn.claimOnce())) throw new StepFailure('interrupted', 'The turn was sent before, and cut short.');
    const stopReason = await agent.prompt(id, prompt).finally(() => record.close());
    clock.signal.throwIfAborted();
    turn.progress.notes.codingSession = { ...session, briefing: hashOf(turn.system) };
    return stopReason;
  } catch (thrown) {
    throw clock.signal.aborted ? clock.signal.reason : thrown;
  } finally {
    // Before the clock ends: an agent that was not interrupted gets time to exit by itself.
    const stopped = agent?.stop();
    clock.end();
    await Promise.all([stopped, served?.close()]);
    await operator.idle();
  }
}

function launchOf({ assignment, context, dependencies }: AgentTurn): Launch {
  const { command, args, env } = assignment.persona.model as Extract<ModelConfig, { provider: 'acp' }>;
  return {
    file: context.fillSecrets(command),
    args: args.map(context.fillSecrets),
    cwd: workingDirectory(assignment.cwd ?? context.cwd),
    env: {
      ...inheritedEnvironment(dependencies.settings.config().inheritEnv),
      ...Object.fromEntries(Object.entries(env).map(([name, value]) => [name, context.fillSecrets(value)])),
      ...stepVariables(context),
    },
  };
}
