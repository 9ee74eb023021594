import { setTimeout as sleep } from 'node:timers/promises';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPError } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { McpError, ToolListChangedNotificationSchema } from '@modelcontextprotocol/sdk/types.js';
import { z } from 'zod';
import { StepFailure } from '../../interpreter/failure.js';
import { networkCause } from '../network.js';
import type { Launch } from '../processes/protocol.js';
import type { Supervisor } from '../processes/supervisor.js';
import { toolPage, toolReply, toolResultOf } from './mcp-replies.js';
import { ChildTransport, HttpTransport } from './mcp-transports.js';
import { SessionExpired, type ToolCall, type ToolDescription, type ToolResult } from './tool-call.js';

/** For the handshake and each page of tools. It leaves time for `npx` to install a server. */
const SETUP_TIMEOUT_MS = 60_000;
/** The SDK always sets a timer. The step's own timeout is the only one that should end a call. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;
const GOODBYE_MS = 500;
const MAX_TOOL_PAGES = 1000;

export type Endpoint = Launch | { url: string; headers: Record<string, string> };

/** One handshake with one server. Its methods throw `StepFailure`s. */
export class McpSession {
  isClosed = false;
  readonly #client = new Client({ name: 'holdfast', version: '1' });
  #tools: Promise<ToolDescription[]> | undefined;

  private constructor(private readonly transport: ChildTransport | HttpTransport) {
    this.#client.onclose = () => {
      this.isClosed = true;
    };
    this.#client.setNotificationHandler(ToolListChangedNotificationSchema, () => this.forgetTools());
  }

  /** `abandoned` ends a handshake that is still under way. */
  static async open(endpoint: Endpoint, supervisor: Supervisor, abandoned: AbortSignal): Promise<McpSession> {
    if ('url' in endpoint && !URL.canParse(endpoint.url))
      throw new StepFailure('connection_failed', 'Its URL is invalid.');
    const session = new McpSession(
      'url' in endpoint
        ? new HttpTransport(new URL(endpoint.url), endpoint.headers)
        : new ChildTransport(await supervisor.start(endpoint)),
    );
    try {
      await whileLinked(abandoned, (signal) =>
        session.#client.connect(session.transport, { timeout: SETUP_TIMEOUT_MS, signal }),
      );
      return session;
    } catch (thrown) {
      const { message } = session.#failureOf(thrown);
      await session.close();
      throw new StepFailure('connection_failed', message);
    }
  }

  tools(): Promise<ToolDescription[]> {
    this.#tools ??= this.#listTools().catch((thrown) => {
      this.forgetTools();
      const failure = this.#failureOf(thrown);
      throw failure instanceof SessionExpired ? failure : new StepFailure('connection_failed', failure.message);
    });
    return this.#tools;
  }

  forgetTools(): void {
    this.#tools = undefined;
  }

  async call({ tool, inputs, idempotencyKey, signal }: ToolCall): Promise<ToolResult> {
    const params = { name: tool, arguments: inputs, _meta: { 'holdfast/idempotencyKey': idempotencyKey } };
    try {
      const result = await whileLinked(signal, (linked) =>
        this.#client.request({ method: 'tools/call', params }, toolReply, {
          signal: linked,
          timeout: LONGEST_TIMER_MS,
        }),
      );
      return toolResultOf(result);
    } catch (thrown) {
      throw this.#failureOf(thrown);
    }
  }

  async close(): Promise<void> {
    this.isClosed = true;
    if (this.transport instanceof HttpTransport) {
      const goodbye = this.transport.terminateSession().catch(() => {});
      await Promise.race([goodbye, sleep(GOODBYE_MS, undefined, { ref: false })]);
    }
    await this.transport.close();
  }

  async #listTools(): Promise<ToolDescription[]> {
    const tools: ToolDescription[] = [];
    if (!this.#client.getServerCapabilities()?.tools) return tools;
    let cursor: string | undefined;
    for (let pages = 0; pages < MAX_TOOL_PAGES; pages++) {
      const page = await this.#client.request({ method: 'tools/list', params: { cursor } }, toolPage, {
        timeout: SETUP_TIMEOUT_MS,
      });
      tools.push(...page.tools);
      cursor = page.nextCursor ?? undefined;
      if (!cursor) return tools;
    }
    throw new StepFailure('connection_failed', `Its list of tools did not end after ${MAX_TOOL_PAGES} pages.`);
  }

  #failureOf(thrown: unknown): StepFailure {
    if (thrown instanceof StepFailure) return thrown;
    if (this.transport instanceof ChildTransport && this.transport.failure) return this.transport.failure;
    if (thrown instanceof McpError) {
      if (thrown.data instanceof StepFailure) return thrown.data;
      return new StepFailure(this.isClosed ? 'interrupted' : 'tool_failed', thrown.message);
    }
    if (thrown instanceof z.core.$ZodError) {
      return new StepFailure('invalid_output', `The server's reply is not valid MCP: ${z.prettifyError(thrown)}`);
    }
    if (thrown instanceof SyntaxError) return new StepFailure('invalid_output', "The server's reply is not JSON.");
    if (thrown instanceof StreamableHTTPError) {
      const message = `The server answered with status ${thrown.code}. ${thrown.message}`;
      // A proxy that gives up on a slow tool answers 502 or 504, and the tool goes on. Only a 4xx is a refusal.
      if (Math.floor((thrown.code ?? 0) / 100) !== 4) return new StepFailure('interrupted', message);
      // The protocol says 404 for a session that the server has forgotten; many servers say 400.
      const hasSession = this.transport instanceof HttpTransport && this.transport.sessionId !== undefined;
      const isForgotten = hasSession && (thrown.code === 404 || thrown.code === 400);
      return isForgotten ? new SessionExpired(message) : new StepFailure('connection_failed', message);
    }
    const { text, wasUnsent } = networkCause(thrown);
    return new StepFailure(wasUnsent ? 'connection_failed' : 'interrupted', `The request failed: ${text}.`);
  }
}

/** The SDK never stops listening to a signal, and would cancel a request that has long been answered. */
async function whileLinked<T>(signal: AbortSignal, request: (linked: AbortSignal) => Promise<T>): Promise<T> {
  if (signal.aborted) throw new StepFailure('cancelled', 'Stopped before the request was sent.');
  const link = new AbortController();
  const abort = () => link.abort('The step was stopped.');
  signal.addEventListener('abort', abort);
  return request(link.signal).finally(() => signal.removeEventListener('abort', abort));
}
