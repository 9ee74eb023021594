import { APICallError, generateText, jsonSchema, type LanguageModel } from 'ai';
import { fetch as undiciFetch } from 'undici';
import { StepFailure } from '../../interpreter/failure.js';
import { clip, type Json, type JsonObject } from '../../interpreter/json.js';
import type { Entry, Reasoning, ToolRequest } from '../../store/agents/tables.js';
import { retryAfterMs } from '../effects/http-response.js';
import { networkCause, patientDispatcher } from '../network.js';
import { Redactor } from '../redaction.js';
import type { ModelConfig } from '../settings.js';
import { messagesOf, withoutReasoning } from './model-messages.js';

/* The only file that loads the `ai` package. It is slow to load, so import it when the first call is made. */

globalThis.AI_SDK_LOG_WARNINGS = false;

/** OpenAI refuses a lower limit. */
const leastOpenAiTokens = 16;
/** The finish reasons with which compatible servers give status 200 to a reply that they could not complete. */
const brokenOff = ['error', 'abort', 'aborted', 'insufficient_system_resource'];

/** How servers say that the reply asked for, alone or with the request, is more than the model can hold. */
const tokenLimitRefusal = /max[_ ]?(output|completion|new)?[_ ]?tokens|context[_ ](length|size|window)/i;

/** `key` is its name under `models`. */
export type ApiModel = Exclude<ModelConfig, { provider: 'acp' }> & { key: string };

export type ModelRequest = {
  system: string;
  entries: Entry[];
  tools: { name: string; description: string; inputSchema: JsonObject }[];
  maxOutputTokens: number;
};

export type ModelReply = {
  text: string;
  calls: ToolRequest[];
  reasoning: Reasoning[];
  ending: 'whole' | 'cut' | 'refused';
  /** Zero where the provider does not say. */
  inputTokens: number;
  outputTokens: number;
};

type Generated = Awaited<ReturnType<typeof generate>>;
/** The fields of OpenAI's two formats that the package does not pass on. */
type ReplyBody = { status?: string; choices?: { message?: { reasoning_content?: string | null } }[] };

/**
 * Asks for one reply. It throws `model_unavailable` where another try may succeed, `token_limit_refused` where a try
 * for a shorter reply may, and else `model_failed`.
 */
export async function callModel(config: ApiModel, request: ModelRequest, signal: AbortSignal): Promise<ModelReply> {
  const reply = await generate(config, request, signal)
    .catch((thrown) => {
      if (!refusesReasoning(thrown, request)) throw thrown;
      return generate(config, { ...request, entries: request.entries.map(withoutReasoning) }, signal);
    })
    .catch((thrown) => Promise.reject(failureOf(thrown, config)));
  if (brokenOff.includes(reply.rawFinishReason ?? ''))
    throw new StepFailure('model_unavailable', `The model's server broke off its reply (${reply.rawFinishReason}).`);

  const calls = reply.toolCalls.map(({ toolCallId: id, toolName: name, input, providerMetadata }) => ({
    id,
    name,
    input: input as Json,
    providerOptions: providerMetadata as ToolRequest['providerOptions'],
  }));
  const body = (reply.finalStep.response.body ?? {}) as ReplyBody;
  // A compatible server that gives its reasoning in another field refuses to get it back in this one.
  const wantsReasoning = config.provider !== 'openai-compatible' || body.choices?.[0]?.message?.reasoning_content;
  const reasoning = (wantsReasoning ? reply.content : [])
    .filter((part) => part.type === 'reasoning')
    .map(({ text, providerMetadata }) => ({
      text,
      providerOptions: providerMetadata as Reasoning['providerOptions'],
    }));
  const { inputTokens = 0, outputTokens = 0 } = reply.usage;
  return { text: textOf(reply), calls, reasoning, ending: endingOf(reply, body), inputTokens, outputTokens };
}

async function generate(config: ApiModel, request: ModelRequest, signal: AbortSignal) {
  const isOpenAi = config.provider === 'openai';
  const tools = request.tools.map(({ name, description, inputSchema }) => [
    name,
    // Unless told otherwise, OpenAI makes every optional input a required one.
    { description, inputSchema: jsonSchema({ properties: {}, ...inputSchema }), strict: isOpenAi ? false : undefined },
  ]);
  return generateText({
    model: await languageModel(config),
    instructions: request.system || undefined,
    messages: messagesOf(request.entries, config.provider !== 'openai-compatible'),
    tools: Object.setPrototypeOf(Object.fromEntries(tools), null),
    maxOutputTokens: Math.max(request.maxOutputTokens, isOpenAi ? leastOpenAiTokens : 0),
    providerOptions: { openai: { store: false } },
    maxRetries: 0,
    abortSignal: signal,
    include: { responseBody: true },
  });
}

/** A signature no longer fits once a secret has been redacted from what it covers. The model can think again. */
function refusesReasoning(thrown: unknown, { entries }: ModelRequest): boolean {
  const wasSent = entries.some((entry) => entry.role === 'assistant' && entry.reasoning?.length);
  const isRefused = APICallError.isInstance(thrown) && thrown.statusCode === 400;
  return wasSent && isRefused && /thinking|reasoning|encrypted/i.test(thrown.message);
}

/** OpenAI's models may remark on their work ahead of the answer. */
function textOf({ content, text }: Generated): string {
  const answer = content.flatMap((part) =>
    part.type === 'text' && part.providerMetadata?.openai?.phase !== 'commentary' ? [part.text] : [],
  );
  return answer.join('') || text;
}

function endingOf({ finishReason, rawFinishReason }: Generated, { status }: ReplyBody): ModelReply['ending'] {
  if (finishReason === 'content-filter' || status === 'failed') return 'refused';
  const isCut = finishReason === 'length' || rawFinishReason === 'model_length' || status === 'incomplete';
  return isCut ? 'cut' : 'whole';
}

const fetch = ((url: string, init: object) =>
  undiciFetch(url, { ...init, dispatcher: patientDispatcher })) as unknown as typeof globalThis.fetch;

/** The address and the key are always given, or a provider would take them from the service's environment. */
async function languageModel({ provider, model, baseUrl, apiKey }: ApiModel): Promise<LanguageModel> {
  if (provider === 'openai-compatible') {
    const { createOpenAICompatible } = await import('@ai-sdk/openai-compatible');
    // The package keeps Gemini's thought signatures under the server's name, and sends back only those under this one.
    return createOpenAICompatible({ name: 'google', baseURL: baseUrl ?? '', apiKey, fetch })(model);
  }
  const url = new URL(baseUrl ?? `https://api.${provider}.com`);
  if (url.pathname === '/') url.pathname = '/v1';
  const options = { baseURL: url.href, apiKey: apiKey ?? 'none', fetch };
  if (provider === 'anthropic') return (await import('@ai-sdk/anthropic')).createAnthropic(options)(model);
  // OpenAI's reasoning models refuse tools in Chat Completions.
  return (await import('@ai-sdk/openai')).createOpenAI(options).responses(model);
}

function failureOf(thrown: unknown, { key, apiKey = '' }: ApiModel): StepFailure {
  // A key that is written in config.yaml itself is not known to be a secret anywhere else.
  const redactor = new Redactor();
  redactor.add(apiKey);
  const shown = (text: string) => clip(redactor.text(text), 1000);
  const error = APICallError.isInstance(thrown) ? thrown : undefined;
  if (!error?.statusCode || error.statusCode < 300) {
    const { text } = networkCause(thrown);
    const mayPass = error?.isRetryable || thrown instanceof TypeError || /ECONN|UND_ERR/.test(text);
    const message = `The call of the model "${key}" failed: ${shown(text)}`;
    return new StepFailure(mayPass ? 'model_unavailable' : 'model_failed', message);
  }
  const { statusCode, responseHeaders } = error;
  // The package has a message only for a body in the provider's own format.
  const said = error.data ? error.message : error.responseBody?.trim() || error.message;
  const message = `The server of the model "${key}" answered with status ${statusCode}: ${shown(said)}`;
  if (error.isRetryable)
    return new StepFailure('model_unavailable', message, {
      retryAfterMs: retryAfterMs(responseHeaders?.['retry-after']),
    });
  if ([400, 422].includes(statusCode) && tokenLimitRefusal.test(said))
    return new StepFailure('token_limit_refused', message);
  const path = shown(new URL(error.url).pathname);
  const advice = `\nThe request went to ${path}. Check \`model\` in config.yaml, and \`baseUrl\`, which usually ends in /v1.`;
  return new StepFailure('model_failed', statusCode === 404 ? message + advice : message, { retry: 'manual' });
}
