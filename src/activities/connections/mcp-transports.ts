import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { serializeMessage } from '@modelcontextprotocol/sdk/shared/stdio.js';
import type { Transport, TransportSendOptions } from '@modelcontextprotocol/sdk/shared/transport.js';
import {
  ErrorCode,
  type JSONRPCMessage,
  JSONRPCMessageSchema,
  type RequestId,
} from '@modelcontextprotocol/sdk/types.js';
import { fetch, type RequestInit as UndiciRequestInit } from 'undici';
import { StepFailure } from '../../interpreter/failure.js';
import { parseJson } from '../../interpreter/json.js';
import { limits, overLimit } from '../../interpreter/limits.js';
import { networkCause, patientDispatcher } from '../network.js';
import { Capture } from '../processes/capture.js';
import { describeEnding } from '../processes/ending.js';
import type { DuplexChild } from '../processes/supervisor.js';

/** A result may come twice in one message, structured and as escaped text. */
const MESSAGE_LIMIT_BYTES = 4 * limits.resultBytes;
const STDERR_TAIL_BYTES = 8192;
const NEWLINE = 10;

function tooLarge(bytes: number): StepFailure {
  const message = overLimit("The server's message so far", bytes, MESSAGE_LIMIT_BYTES);
  return new StepFailure('output_too_large', message, { retry: 'manual' });
}

/** The SDK's own stdio transport starts the server in the worker's process group, where it can outlive the worker. */
export class ChildTransport implements Transport {
  onclose?: () => void;
  onmessage?: (message: JSONRPCMessage) => void;
  /** Why the transport closed. */
  failure: StepFailure | undefined;
  #line: Buffer[] = [];
  #lineBytes = 0;

  constructor(private readonly child: DuplexChild) {}

  async start(): Promise<void> {
    const stderr = new Capture('end', STDERR_TAIL_BYTES);
    this.child.stderr.on('data', (chunk: Buffer) => stderr.add(chunk));
    this.child.stdout.on('data', (chunk: Buffer) => this.#read(chunk));
    void this.child.ended.then((ending) => {
      this.failure ??= new StepFailure('interrupted', `The server ${describeEnding(ending, stderr.finish().text)}`);
      this.onclose?.();
    });
  }

  async send(message: JSONRPCMessage): Promise<void> {
    this.child.stdin.write(serializeMessage(message));
  }

  close(): Promise<void> {
    return this.child.stop();
  }

  #read(chunk: Buffer): void {
    if (this.failure) return;
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, start)) {
      this.#deliver(Buffer.concat([...this.#line.splice(0), chunk.subarray(start, end)]).toString());
      this.#lineBytes = 0;
      start = end + 1;
    }
    this.#line.push(chunk.subarray(start));
    this.#lineBytes += chunk.length - start;
    if (this.#lineBytes > MESSAGE_LIMIT_BYTES) {
      this.failure = tooLarge(this.#lineBytes);
      void this.close();
    }
  }

  #deliver(line: string): void {
    try {
      this.onmessage?.(JSONRPCMessageSchema.parse(parseJson(line)));
    } catch {
      // Many servers print a banner or log lines among their messages.
    }
  }
}

interface OpenRequest {
  exchange: AbortController;
  /** Set once the server has made the response stream resumable. */
  lastEventId?: string;
}

/**
 * The SDK leaves a request pending for good when its response stream breaks. This answers such a request with an
 * error whose `data` is the `StepFailure`.
 */
export class HttpTransport extends StreamableHTTPClientTransport {
  readonly #open = new Map<RequestId, OpenRequest>();

  constructor(url: URL, headers: Record<string, string>) {
    super(url, { requestInit: { headers }, fetch: (target, init) => this.#fetch(target, init ?? {}) });
    // The SDK's client calls the handler that it finds here before its own.
    this.onmessage = (message) => {
      if (!('method' in message) && message.id !== undefined) this.#open.delete(message.id);
    };
  }

  override async send(message: JSONRPCMessage, options?: TransportSendOptions): Promise<void> {
    if ('method' in message && 'id' in message) {
      const request: OpenRequest = { exchange: new AbortController() };
      this.#open.set(message.id, request);
      const onresumptiontoken = (eventId: string) => Object.assign(request, { lastEventId: eventId });
      return super.send(message, { ...options, onresumptiontoken }).catch((error) => {
        this.#open.delete(message.id);
        throw error;
      });
    }
    const isCancellation = 'method' in message && message.method === 'notifications/cancelled';
    // A stateless server learns of a cancellation only from the closed connection.
    await super.send(message, options).finally(() => {
      if (isCancellation) this.#drop(message.params?.requestId as RequestId);
    });
  }

  override async close(): Promise<void> {
    await super.close();
    for (const id of this.#open.keys()) this.#drop(id);
  }

  #drop(id: RequestId): void {
    this.#open.get(id)?.exchange.abort();
    this.#open.delete(id);
  }

  #fail(id: RequestId, failure: StepFailure): void {
    if (!this.#open.has(id)) return;
    const error = { code: ErrorCode.ConnectionClosed, message: failure.message, data: failure };
    this.onmessage?.({ jsonrpc: '2.0', id, error });
  }

  #lose(id: RequestId, cause: string): void {
    this.#fail(id, new StepFailure('interrupted', `The server's response broke off: ${cause}.`));
  }

  async #fetch(target: string | URL, init: RequestInit): Promise<Response> {
    const resumedFrom = new Headers(init.headers).get('last-event-id');
    const id: RequestId | undefined = resumedFrom
      ? [...this.#open].find(([, { lastEventId }]) => lastEventId === resumedFrom)?.[0]
      : requestIdIn(init.body);
    const request = id === undefined ? undefined : this.#open.get(id);
    const options = { ...init, signal: request?.exchange.signal ?? init.signal, dispatcher: patientDispatcher };
    const responding = fetch(target, options as UndiciRequestInit) as Promise<Response>;
    if (id === undefined || !request) return responding;

    if (resumedFrom) {
      responding.then(
        ({ status }) => status >= 400 && this.#lose(id, `resuming it gave status ${status}`),
        (error) => this.#lose(id, networkCause(error).text),
      );
    }
    const response = await responding;
    return response.body ? new Response(this.#watch(id, request, response), response) : response;
  }

  #watch(id: RequestId, request: OpenRequest, response: Response): ReadableStream {
    let bytes = 0;
    const counter = new TransformStream<Uint8Array>({
      transform: (chunk, controller) => {
        bytes += chunk.length;
        if (bytes <= MESSAGE_LIMIT_BYTES) return controller.enqueue(chunk);
        this.#fail(id, tooLarge(bytes));
        controller.error(tooLarge(bytes));
      },
    });
    const isEventStream = response.ok && response.headers.get('content-type')?.includes('text/event-stream');
    // The immediate lets the SDK parse what came before the end.
    const ended = (cause: string) => setImmediate(() => isEventStream && !request.lastEventId && this.#lose(id, cause));
    response.body?.pipeTo(counter.writable).then(
      () => ended('it ended without a result'),
      (error) => ended(networkCause(error).text),
    );
    return counter.readable;
  }
}

function requestIdIn(body: unknown): RequestId | undefined {
  const message = typeof body === 'string' ? JSON.parse(body) : {};
  return message.method ? message.id : undefined;
}
