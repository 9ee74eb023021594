import { APICallError, generateText, jsonSchema, type LanguageModel, type ModelMessage } from 'ai';
import { fetch as undiciFetch } from 'undici';
import { messageOf, StepFailure } from '../../interpreter/failure.js';
import { clip, type Json, type JsonObject } from '../../interpreter/json.js';
import type { Entry, ToolRequest } from '../../store/agents/tables.js';
import { retryAfterMs } from '../effects/http-response.js';
import { networkCause, patientDispatcher } from '../network.js';
import { Redactor } from '../redaction.js';
import type { ModelConfig } from '../settings.js';

/* The only file that knows the `ai` package. It is slow to load, so import it when the first call is made. */

globalThis.AI_SDK_LOG_WARNINGS = false;

export type ApiModel = Exclude<ModelConfig, { provider: 'acp' }>;

export type ModelRequest = {
  system: string;
  entries: Entry[];
  tools: { name: string; description: string; inputSchema: JsonObject }[];
  maxOutputTokens: number;
};

export type ModelReply = {
  text: string;
  calls: ToolRequest[];
  ending: 'whole' | 'cut' | 'refused';
  /** Zero where the provider does not say. */
  inputTokens: number;
  outputTokens: number;
};

/** Makes one request. It throws `model_unavailable` where another try may succeed, and else `model_failed`. */
export async function callModel(config: ApiModel, request: ModelRequest, signal: AbortSignal): Promise<ModelReply> {
  const tools = request.tools.map(({ name, description, inputSchema }) => [
    name,
    { description, inputSchema: jsonSchema({ properties: {}, ...inputSchema }) },
  ]);
  const reply = await generateText({
    model: await languageModel(config),
    system: request.system || undefined,
    messages: messagesOf(request.entries),
    tools: Object.setPrototypeOf(Object.fromEntries(tools), null),
    maxOutputTokens: request.maxOutputTokens,
    maxRetries: 0,
    abortSignal: signal,
    experimental_include: { responseBody: true },
  }).catch((thrown) => Promise.reject(failureOf(thrown, config)));

  const calls = reply.toolCalls.map(({ toolCallId: id, toolName: name, input, providerMetadata }) => ({
    id,
    name,
    input: input as Json,
    providerOptions: providerMetadata as ToolRequest['providerOptions'],
  }));
  // The package drops the field in which OpenAI's format reports a refusal.
  const body = reply.response.body as { choices?: { message?: { refusal?: string | null } }[] } | undefined;
  const isRefused = ['content-filter', 'error'].includes(reply.finishReason) || body?.choices?.[0]?.message?.refusal;
  const ending = isRefused ? 'refused' : reply.finishReason === 'length' ? 'cut' : 'whole';
  const { inputTokens = 0, outputTokens = 0 } = reply.usage;
  return { text: reply.text, calls, ending, inputTokens, outputTokens };
}

const fetch = ((url: string, init: object) =>
  undiciFetch(url, { ...init, dispatcher: patientDispatcher })) as unknown as typeof globalThis.fetch;

/** The address and the key are always given, or a provider would take them from the service's environment. */
async function languageModel({ provider, model, baseUrl, apiKey }: ApiModel): Promise<LanguageModel> {
  if (provider === 'openai-compatible') {
    const { createOpenAICompatible } = await import('@ai-sdk/openai-compatible');
    return createOpenAICompatible({ name: 'server', baseURL: baseUrl ?? '', apiKey, fetch })(model);
  }
  const url = new URL(baseUrl ?? `https://api.${provider}.com`);
  if (url.pathname === '/') url.pathname = '/v1';
  const options = { baseURL: url.href, apiKey: apiKey ?? 'none', fetch };
  if (provider === 'anthropic') return (await import('@ai-sdk/anthropic')).createAnthropic(options)(model);
  return (await import('@ai-sdk/openai')).createOpenAI(options).chat(model);
}

function messagesOf(entries: Entry[]): ModelMessage[] {
  return entries.flatMap((entry, index): ModelMessage[] => {
    if (entry.role === 'user') {
      // Many servers want the roles to alternate, and a request that was left open should not be taken up again.
      const before = entries[index - 1];
      const isAnswered = !before || (before.role === 'assistant' && before.calls.length === 0 && before.text.trim());
      const asked = { role: 'user' as const, content: entry.text };
      return isAnswered ? [asked] : [{ role: 'assistant', content: '(That run ended here.)' }, asked];
    }
    if (entry.role === 'tool') return [];
    const text = entry.text.trim() ? [{ type: 'text' as const, text: entry.text }] : [];
    if (entry.calls.length === 0) return text.length > 0 ? [{ role: 'assistant', content: text }] : [];
    const calls = entry.calls.map(({ id, name, input, providerOptions }) => ({
      type: 'tool-call' as const,
      toolCallId: id,
      toolName: name,
      providerOptions,
      input: typeof input === 'object' ? input : {},
    }));
    // Providers want a result for every call, and a run that was stopped leaves some without one.
    const following = entries.slice(index + 1, index + 1 + calls.length);
    const end = following.findIndex(({ role }) => role !== 'tool');
    const results = calls.map(({ toolCallId, toolName }, place) => {
      const result = end < 0 || place < end ? following[place] : undefined;
      const value = result?.text ?? 'The run was stopped. This call may or may not have been made.';
      const type = result?.role === 'tool' && !result.isError ? ('text' as const) : ('error-text' as const);
      return { type: 'tool-result' as const, toolCallId, toolName, output: { type, value } };
    });
    return [
      { role: 'assistant', content: [...text, ...calls] },
      { role: 'tool', content: results },
    ];
  });
}

function failureOf(thrown: unknown, { apiKey = '' }: ApiModel): StepFailure {
  // A key that is written in config.yaml itself is not known to be a secret anywhere else.
  const redactor = new Redactor();
  redactor.add(apiKey);
  const { statusCode, responseHeaders, isRetryable } = APICallError.isInstance(thrown) ? thrown : ({} as APICallError);
  const said = clip(redactor.text(messageOf(thrown)), 1000);
  if (statusCode === undefined || statusCode < 300) {
    const { text } = networkCause(thrown);
    const mayPass = isRetryable || thrown instanceof TypeError || /ECONN|UND_ERR/.test(text);
    return new StepFailure(
      mayPass ? 'model_unavailable' : 'model_failed',
      `The model call failed: ${clip(redactor.text(text), 1000)}`,
    );
  }
  const message = `The model's server answered with status ${statusCode}: ${said}`;
  if (!isRetryable) return new StepFailure('model_failed', message, { retry: 'manual' });
  return new StepFailure('model_unavailable', message, {
    retryAfterMs: retryAfterMs(responseHeaders?.['retry-after']),
  });
}
