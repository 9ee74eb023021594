import { type ChatCompletionRequest, type FixtureResponse, LLMock } from '@copilotkit/aimock';
import { afterAll, beforeAll } from 'vitest';
import type { Json } from './mcp-client.js';

/** A request as the model saw it, the same for both wire formats. */
export interface ModelCall {
  model: string;
  system: string;
  /** The last user message. */
  prompt: string;
  /** Every message, as one text. */
  text: string;
  /** The results of the tool calls made since the last user message. */
  results: string[];
  tools: string[];
  maxTokens?: number;
  at: number;
}

/** Text, or a response of aimock's. */
type ModelAnswer = string | FixtureResponse;
type Answerer = ModelAnswer | ((call: ModelCall) => ModelAnswer | Promise<ModelAnswer>);

export const callTool = (name: string, input: Json = {}) => ({
  toolCalls: [{ name, arguments: JSON.stringify(input) }],
});

export const httpError = (status: number, more: { retryAfter?: number; message?: string } = {}) => ({
  status,
  retryAfter: more.retryAfter,
  error: { message: more.message ?? `Status ${status}.`, type: 'api_error' },
});

/** A scripted model on loopback, which speaks OpenAI's and Anthropic's formats. */
export class MockModel {
  readonly calls: ModelCall[] = [];
  private readonly server = new LLMock({ host: '127.0.0.1', port: 0 });
  private readonly scripts: { marker: string; answers: Answerer[]; used: number }[] = [];

  async start(): Promise<this> {
    this.server.on({ predicate: () => true }, (request) => this.answer(request));
    await this.server.start();
    return this;
  }

  stop(): Promise<void> {
    return this.server.stop();
  }

  /** For `models` in config.yaml. `default` is OpenAI-compatible. */
  get models() {
    const baseUrl = `${this.server.url}/v1`;
    return {
      default: { provider: 'openai-compatible', model: 'local-model', baseUrl },
      openai: { provider: 'openai', model: 'gpt-model', baseUrl, apiKey: 'literal-openai-key' },
      anthropic: { provider: 'anthropic', model: 'claude-model', baseUrl, apiKey: 'literal-anthropic-key' },
    };
  }

  /** The paths that were requested. */
  get paths(): string[] {
    return this.server.getRequests().map(({ path }) => path);
  }

  /**
   * Answers, in order, the requests that hold `marker` anywhere; the last answer repeats. The newest script that
   * matches is used. Gives the list of those requests, which grows.
   */
  script(marker: string, ...answers: Answerer[]): ModelCall[] {
    const calls: ModelCall[] = [];
    const recorded = answers.map((answer) => (call: ModelCall) => {
      calls.push(call);
      return typeof answer === 'function' ? answer(call) : answer;
    });
    this.scripts.unshift({ marker, answers: recorded, used: 0 });
    return calls;
  }

  private async answer(request: ChatCompletionRequest): Promise<FixtureResponse> {
    const call = callOf(request);
    this.calls.push(call);
    const script = this.scripts.find(({ marker }) => call.text.includes(marker));
    if (!script) return httpError(400, { message: `No script matches: ${call.prompt}` });
    const answerer = script.answers[Math.min(script.used++, script.answers.length - 1)];
    const answer = typeof answerer === 'function' ? await answerer(call) : answerer;
    return typeof answer === 'string' ? { content: answer } : answer;
  }
}

function callOf({ model, messages, tools = [], max_tokens: maxTokens }: ChatCompletionRequest): ModelCall {
  const textOf = ({ content }: (typeof messages)[number]) =>
    typeof content === 'string' ? content : (content ?? []).map(({ text }) => text).join('\n');
  const texts = (role: string, among = messages) => among.filter((message) => message.role === role).map(textOf);
  const lastUser = messages.findLastIndex(({ role }) => role === 'user');
  const whole = messages.flatMap((message) => [
    textOf(message),
    ...(message.tool_calls ?? []).map((c) => c.function.arguments),
  ]);
  return {
    ...{ model, maxTokens, at: Date.now() },
    system: texts('system').join('\n'),
    prompt: texts('user').at(-1) ?? '',
    text: whole.join('\n'),
    results: texts('tool', messages.slice(lastUser)),
    tools: tools.map((tool) => tool.function.name),
  };
}

/** One mock for a file. Call it before `useService`. */
export function useMockModel(): MockModel {
  const mock = new MockModel();
  beforeAll(async () => void (await mock.start()));
  afterAll(() => mock.stop());
  return mock;
}
