import type { EffectResult } from '../../interpreter/effect.js';
import { StepFailure, toStepError } from '../../interpreter/failure.js';
import { asText, isJsonObject, type Json, type JsonObject, jsonEquals } from '../../interpreter/json.js';
import { valueProblem } from '../../interpreter/json-schema.js';
import { historyBefore } from '../../store/agents/agent-runs.js';
import type { Entry, OfferedTool, ToolRequest } from '../../store/agents/tables.js';
import { unlessStopped } from '../effects/stopping.js';
import type { RuntimeTool } from './purpose.js';
import { type AgentTurn, exhausted } from './turn.js';

const maxResultBytes = 512 * 1024;

type Receipt = Extract<Entry, { role: 'tool' }>;
type Answer = Pick<Receipt, 'verdict' | 'text' | 'isError'>;

const unknownOutcome: Answer = {
  verdict: 'unknown',
  isError: true,
  text: 'The call was cut short, and may or may not have taken effect. Check before you rely on it, and say so in your answer. Calling this tool again needs the approval of an operator.',
};

/** The calls of a reply are answered in order. */
export function pendingCall({ entries }: AgentTurn): ToolRequest | undefined {
  const index = entries.findLastIndex(({ role }) => role !== 'tool');
  const reply = entries[index];
  return reply?.role === 'assistant' ? reply.calls[entries.length - index - 1] : undefined;
}

export function finalToolCalled(turn: AgentTurn): boolean {
  const finals = turn.runtimeTools.filter(({ isFinal }) => isFinal).map(({ name }) => name);
  return receiptsIn(turn.entries).some(({ call, isError }) => !isError && finals.includes(call.name));
}

/** The tool gate. It answers the calls that go nowhere, up to the first that does, which gets a turn of its own. */
export async function nextToolTurn(turn: AgentTurn): Promise<EffectResult> {
  for (let call = pendingCall(turn); call; call = pendingCall(turn)) {
    const { name, input } = call;
    const own = turn.runtimeTools.find((tool) => tool.name === name);
    const granted = turn.tools.find((tool) => tool.name === name);
    if (!own?.isFinal && finalToolCalled(turn)) {
      record(turn, call, blocked('No tool may be called any more.'));
      throw new StepFailure('tool_blocked', 'The model called a tool after the call that had to be its last.');
    }
    if (!own && !granted)
      record(turn, call, blocked(`There is no tool "${name}". Use only the tools that you were given.`));
    else if (!isJsonObject(input)) record(turn, call, blocked('The input must be a JSON object.'));
    else if (own) record(turn, call, await callOwn(own, input));
    else if (granted) return admit(turn, granted, call);
  }
  return turn.askModel();
}

async function admit(turn: AgentTurn, tool: OfferedTool, call: ToolRequest): Promise<EffectResult> {
  requireBudget(turn, call);
  const label = `${tool.connection}.${tool.tool}`;
  if (!tool.needsApproval && !(await hasUnknownOutcome(turn, tool))) return turn.next(label);
  turn.progress.awaiting = { tool: label, input: turn.sealed.redacted(call.input) };
  // The input stays out of the gate, which passes through Temporal. It is added from the store when the gate opens.
  const prompt = `The Agent "${turn.assignment.persona.agent?.handle}" asks to call ${label}.`;
  return turn.next(label, { wait: { outcomes: ['approved', 'rejected'], gate: { prompt, agentRunId: turn.run.id } } });
}

async function hasUnknownOutcome(turn: AgentTurn, { name, repeatSafe }: OfferedTool): Promise<boolean> {
  if (repeatSafe) return false;
  const entries = [...(await historyBefore(turn.dependencies.store.db, turn.run)), ...turn.entries];
  return receiptsIn(entries).some(({ call, verdict }) => call.name === name && verdict === 'unknown');
}

function requireBudget({ assignment, progress, entries }: AgentTurn, { name, input }: ToolRequest): void {
  const { maxToolCalls, integrations = {} } = assignment.persona.limits;
  const { maxCallsPerRun = maxToolCalls, maxCallsPerToolPerRun: perTool, duplicateToolCallLimit: alike } = integrations;
  const most = Math.min(maxToolCalls, maxCallsPerRun);
  if (progress.usage.toolCalls >= most) throw exhausted(`${most} tool calls`);
  const earlier = receiptsIn(entries).filter(({ call, verdict }) => call.name === name && verdict !== 'blocked');
  if (perTool !== undefined && earlier.length >= perTool) throw exhausted(`${perTool} calls of one tool`);
  if (alike !== undefined && earlier.filter(({ call }) => jsonEquals(call.input, input)).length >= alike)
    throw exhausted(`${alike} identical tool calls`);
}

/** Makes the call that the gate has let through, or that an operator has decided. */
export async function toolTurn(turn: AgentTurn, call: ToolRequest, tool: OfferedTool): Promise<EffectResult> {
  const { progress, context } = turn;
  const verdict = progress.awaiting ? 'approved' : 'allowed';
  progress.awaiting = undefined;
  if (verdict === 'approved' && context.resumedWith?.outcome !== 'approved') {
    const text = `An operator rejected this call. ${asText(context.resumedWith?.comment)}`.trim();
    record(turn, call, { verdict: 'rejected', isError: true, text });
    return nextToolTurn(turn);
  }
  turn.requireTime();
  progress.usage.toolCalls++;
  const mayCall = tool.repeatSafe || (await turn.claimOnce());
  // The execution that made the claim has counted the call.
  if (!mayCall) progress.usage.toolCalls--;
  record(turn, call, mayCall ? { verdict, ...(await callConnection(turn, tool, call.input)) } : unknownOutcome);
  return nextToolTurn(turn);
}

export async function callConnection(
  turn: AgentTurn,
  { connection, tool, repeatSafe }: OfferedTool,
  input: Json,
  idempotencyKey = turn.context.idempotencyKey,
) {
  const { fillSecrets } = turn.context;
  const inputs = turn.sealed.forTool(input) as JsonObject;
  try {
    const { isError, text, value } = await turn.beforeDeadline((signal) => {
      const call = { tool, inputs, idempotencyKey, signal };
      return unlessStopped(turn.dependencies.connections.call(connection, call, fillSecrets), signal);
    });
    const whole = isError || typeof value === 'string' ? text || asText(value) : JSON.stringify(value);
    const bytes = Buffer.byteLength(whole);
    if (bytes <= maxResultBytes) return { isError, text: whole };
    return {
      isError: true,
      text: `The call was made, but its result is ${bytes} bytes; the limit is ${maxResultBytes}.`,
    };
  } catch (thrown) {
    const { category, message } = toStepError(thrown, 'tool_failed');
    const isStopped = turn.context.signal.aborted || category === 'budget_exhausted';
    if (!repeatSafe && (isStopped || category === 'interrupted')) return unknownOutcome;
    if (isStopped) throw thrown;
    return { isError: true, text: message };
  }
}

export async function callOwn(tool: RuntimeTool, input: JsonObject): Promise<Answer> {
  const problem = valueProblem(tool.inputSchema, input);
  const outcome = problem ? { error: `The input does not fit: ${problem}.` } : await tool.call(input);
  return 'error' in outcome
    ? blocked(outcome.error)
    : { verdict: 'allowed', isError: false, text: asText(outcome.value) };
}

function blocked(text: string): Answer {
  return { verdict: 'blocked', isError: true, text };
}

function record(turn: AgentTurn, { id, name, input }: ToolRequest, answer: Answer): void {
  const { usage } = turn.progress;
  if (answer.verdict === 'unknown') usage.unknownToolCalls = (usage.unknownToolCalls ?? 0) + 1;
  turn.entries.push({ role: 'tool', call: { id, name, input }, ...answer, text: turn.sealed.stored(answer.text) });
  turn.context.log(
    `[tool] ${turn.sealed.redacted(name)}: ${answer.verdict}${answer.isError ? ', with an error' : ''}\n`,
  );
}

function receiptsIn(entries: Entry[]): Receipt[] {
  return entries.filter((entry) => entry.role === 'tool');
}
