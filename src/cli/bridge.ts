import type { Readable } from 'node:stream';
import { parseJson } from '../interpreter/json.js';
import { protocolVersions, serverInfo, serverOptions } from '../mcp/handshake.js';
import { toolResult } from '../mcp/tool-result.js';
import { Refusal } from '../service/refusal.js';

type Id = string | number;

interface Message {
  id?: Id | null;
  method?: string;
  params?: { protocolVersion?: string; requestId?: Id };
}

const errorCode = { parse: -32700, invalidRequest: -32600, methodNotFound: -32601, internal: -32603 };

/** Splits at line feeds alone. Newer versions of readline also split at U+2028, which JSON leaves unescaped. */
async function* lines(stream: Readable): AsyncGenerator<string> {
  let partial = '';
  for await (const chunk of stream.setEncoding('utf8')) {
    const parts = (chunk as string).split('\n');
    parts[0] = partial + parts[0];
    partial = parts.pop() ?? '';
    yield* parts;
  }
  yield partial;
}

const write = (message: object) => process.stdout.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
const fail = (id: Message['id'], code: number, message: string) => write({ id, error: { code, message } });

const pongWaitMs = 2000;
const pongs = new Map<Id | null | undefined, () => void>();

/**
 * A host on the TypeScript SDK drops progress that it reads in one chunk with the response, as a protocol error on which
 * some hosts close the connection. The answer to a ping shows that it has dealt with everything before.
 */
async function hostHasRead(requestId: Message['id']): Promise<void> {
  const id = `before ${JSON.stringify(requestId)}`;
  let timer: NodeJS.Timeout | undefined;
  await new Promise<void>((resolve) => {
    timer = setTimeout(resolve, pongWaitMs);
    pongs.set(id, resolve);
    write({ id, method: 'ping' });
  });
  clearTimeout(timer);
  pongs.delete(id);
}

/** Passes one request to the service and its progress notifications back. Gives the response. */
async function relay(request: Message, signal: AbortSignal, notify: (message: Message) => void): Promise<object> {
  const { post, ConnectionLost } = await import('./service-client.js');
  // A listing changes nothing. A call may have, so it is never sent twice.
  for (let attemptsLeft = request.method === 'tools/list' ? 3 : 1; attemptsLeft > 0; attemptsLeft--) {
    try {
      const response = await post('/mcp', request, { identity: 'local', signal });
      const prefix = response.headers['content-type']?.startsWith('text/event-stream') ? 'data:' : '';
      for await (const line of lines(response)) {
        if (!line.startsWith(prefix) || line.trim() === prefix) continue;
        const message: Message = JSON.parse(line.slice(prefix.length));
        if (message.id === request.id) return message;
        notify(message);
      }
    } catch (error) {
      const broken = error instanceof ConnectionLost || (error as NodeJS.ErrnoException).code === 'ECONNRESET';
      if (!broken || signal.aborted) throw error;
    }
  }
  throw new Refusal('connection_lost', new ConnectionLost().message);
}

/** The forwarded requests that have no answer yet. */
const open = new Map<Id | undefined, AbortController>();

function failureOf({ id, method }: Message, cause: Error): object {
  const error = { code: cause instanceof Refusal ? cause.code : 'unavailable', message: cause.message };
  // As a tool result, the reason reaches the model.
  if (method === 'tools/call') return { id, result: toolResult({ ok: false, error }) };
  return { id, error: { ...error, code: errorCode.internal } };
}

async function forward(request: Message, id: Id): Promise<void> {
  const controller = new AbortController();
  const { signal } = controller;
  open.set(id, controller);
  let hasNotified = false;
  const response = await relay(request, signal, (notification) => {
    hasNotified = true;
    write(notification);
  }).catch((cause) => failureOf(request, cause));
  if (hasNotified && !signal.aborted) await hostHasRead(id);
  if (!signal.aborted) write(response);
  open.delete(id);
}

function handle(message: Message | null): unknown {
  if (typeof message !== 'object' || message === null) {
    return fail(null, errorCode.invalidRequest, 'A message must be a JSON object.');
  }
  const { id, method, params } = message;
  if (method === 'notifications/cancelled') return open.get(params?.requestId)?.abort();
  if (method === undefined) return pongs.get(id)?.();
  if (id === undefined || id === null) return undefined;
  switch (method) {
    case 'initialize': {
      const protocolVersion =
        protocolVersions.find((known) => known === params?.protocolVersion) ?? protocolVersions[0];
      return write({ id, result: { protocolVersion, serverInfo, ...serverOptions } });
    }
    case 'ping':
      return write({ id, result: {} });
    case 'tools/list':
    case 'tools/call':
      return forward(message, id);
    default:
      return fail(id, errorCode.methodNotFound, `Method not found: ${method}`);
  }
}

/** MCP over stdio. Only the tools need the service, so the handshake does not wait for it. */
export async function bridge(): Promise<void> {
  for await (const line of lines(process.stdin)) {
    if (line.trim() === '') continue;
    try {
      for (const message of [parseJson(line.trim())].flat()) handle(message as Message | null);
    } catch (error) {
      fail(null, errorCode.parse, `The line is not JSON: ${(error as Error).message}`);
    }
  }
}
