import type { EffectResult } from '../../interpreter/effect.js';
import { StepFailure } from '../../interpreter/failure.js';
import { jsonBytes } from '../../interpreter/json.js';
import { historyBefore } from '../../store/agents/agent-runs.js';
import { withoutSignedReasoning } from './model-messages.js';
import { modelOf } from './persona.js';
import type { ApiModel, ModelReply, ModelRequest } from './providers.js';
import { finalToolCalled, nextToolTurn } from './tool-turn.js';
import { type AgentTurn, exhausted } from './turn.js';

const maxRetries = 5;
const firstRetryMs = 500;
/** A server refuses a request for more than its model can give, and does not say beforehand how much that is. */
const replyTokens = { most: 16_384, least: 1024 };
const maxRequestBytes = 2 * 1024 * 1024;

export function estimateTokens(value: unknown): number {
  return Math.ceil(jsonBytes(value) / 4);
}

export async function modelTurn(turn: AgentTurn): Promise<EffectResult> {
  const { progress, assignment, sealed } = turn;
  const { maxTurns } = assignment.persona.limits;
  if (!progress.repairAttempted && progress.usage.turns >= maxTurns) {
    if (finalToolCalled(turn)) return turn.conclude(lastWords(turn));
    throw exhausted(`${maxTurns} model calls`);
  }
  const request = await requestOf(turn);
  const { callModel } = await import('./providers.js');
  let reply: ModelReply;
  try {
    reply = await turn.beforeDeadline((signal) => callModel(apiModelOf(turn), request, signal));
  } catch (thrown) {
    if (turn.context.signal.aborted || !(thrown instanceof StepFailure)) throw thrown;
    if (thrown.error.category === 'token_limit_refused') return askForLess(turn, request, thrown);
    if (thrown.error.category === 'model_unavailable') return retryLater(turn, thrown);
    throw thrown;
  }
  progress.retries = 0;
  const text = sealed.stored(reply.text);
  const calls = reply.calls.map((call) => ({
    ...call,
    name: sealed.stored(call.name),
    input: sealed.stored(call.input),
  }));
  const reasoning = reply.reasoning.map((part) => ({ ...part, text: sealed.stored(part.text) }));
  turn.entries.push({ role: 'assistant', text, calls, reasoning });
  if (assignment.persona.agent && text.trim() !== '') turn.context.log(`${sealed.redacted(text).trimEnd()}\n`);
  account(turn, request, reply);

  if (reply.ending === 'cut')
    throw new StepFailure('output_truncated', "The model's reply was cut off at its token limit, so it was not used.");
  if (reply.ending === 'refused') throw new StepFailure('model_refused', 'The model refused to answer.');
  if (progress.repairAttempted) return turn.conclude(text);
  if (calls.length > 0) return nextToolTurn(turn);
  if (finalToolCalled(turn) || turn.purpose.needsNoAnswer?.(turn)) return turn.conclude(lastWords(turn));
  if (text.trim() === '') throw new StepFailure('output_empty', "The model's reply was empty.");
  return turn.conclude(text);
}

/** A model often gives its answer together with its final call, and has nothing to add after it. */
function lastWords({ entries }: AgentTurn): string {
  const replies = entries.filter(({ role }) => role === 'assistant').slice(-2);
  return replies.findLast(({ text }) => text.trim() !== '')?.text ?? '';
}

function apiModelOf({ dependencies, assignment, context }: AgentTurn): ApiModel {
  const { provider, model, baseUrl, apiKey } = modelOf(dependencies.settings, assignment.persona) as ApiModel;
  const fill = (text: string | undefined) => text && context.fillSecrets(text);
  return {
    key: assignment.persona.modelKey,
    provider,
    model: context.fillSecrets(model),
    baseUrl: fill(baseUrl),
    apiKey: fill(apiKey),
  };
}

async function requestOf(turn: AgentTurn): Promise<ModelRequest> {
  const { usage, repairAttempted, maxReplyTokens = replyTokens.most } = turn.progress;
  const { maxModelTokens, maxInputTokens = Number.POSITIVE_INFINITY } = turn.assignment.persona.limits;
  const earlier = await historyBefore(turn.dependencies.store.db, turn.run);
  // A repair has no tools, and still sees the whole conversation: it could otherwise only invent what is missing.
  const own = repairAttempted ? turn.entries.map(withoutSignedReasoning) : turn.entries;
  const entries = [...earlier.map(withoutSignedReasoning), ...own];
  const request = {
    ...turn.sealed.forModel({ system: turn.system, entries }),
    tools: repairAttempted ? [] : [...turn.runtimeTools, ...turn.tools],
    maxOutputTokens: Math.min(maxModelTokens - usage.outputTokens, maxReplyTokens),
  };
  const bytes = jsonBytes(request);
  if (bytes > maxRequestBytes) {
    const message = `The conversation is ${bytes} bytes, and a model call may hold ${maxRequestBytes}. Nothing is left out to make it fit: ask for less.`;
    throw new StepFailure('context_too_large', message, { retry: 'manual' });
  }
  if (request.maxOutputTokens <= 0) throw exhausted(`${maxModelTokens} output tokens`);
  if (usage.inputTokens + estimateTokens(request) > maxInputTokens) throw exhausted(`${maxInputTokens} input tokens`);
  return request;
}

function account({ progress, assignment }: AgentTurn, request: ModelRequest, reply: ModelReply): void {
  const { usage } = progress;
  const { maxModelTokens, maxInputTokens = Number.POSITIVE_INFINITY } = assignment.persona.limits;
  if (!progress.repairAttempted) usage.turns++;
  usage.inputTokens += reply.inputTokens || estimateTokens(request);
  usage.outputTokens += reply.outputTokens || estimateTokens([reply.text, ...reply.calls]);
  if (!reply.inputTokens || !reply.outputTokens) usage.estimated = true;
  const left = maxModelTokens - usage.outputTokens;
  if (left < 0 || (left === 0 && reply.ending === 'cut')) throw exhausted(`${maxModelTokens} output tokens`);
  if (usage.inputTokens > maxInputTokens) throw exhausted(`${maxInputTokens} input tokens`);
}

function askForLess(turn: AgentTurn, { maxOutputTokens }: ModelRequest, { message }: StepFailure): EffectResult {
  if (maxOutputTokens <= replyTokens.least) throw new StepFailure('model_failed', message, { retry: 'manual' });
  turn.progress.maxReplyTokens = 2 ** (Math.ceil(Math.log2(maxOutputTokens)) - 1);
  return turn.next('model call');
}

function retryLater(turn: AgentTurn, { error }: StepFailure): EffectResult {
  const { category, message, retryAfterMs = 0 } = error;
  const { progress } = turn;
  const waitMs = Math.max(firstRetryMs * 2 ** progress.retries, retryAfterMs);
  if (progress.retries >= maxRetries || waitMs >= turn.remainingMs) {
    const why = progress.retries >= maxRetries ? '' : `, and the run has no time to wait ${waitMs / 1000} s more`;
    throw new StepFailure(
      category,
      `Tried ${progress.retries === 0 ? 'once' : `${progress.retries + 1} times`}${why}. ${message}`,
      { retryAfterMs },
    );
  }
  progress.retries++;
  progress.usage.durationMs += waitMs;
  return turn.next(`model call, try ${progress.retries + 1}`, { until: Date.now() + waitMs });
}
