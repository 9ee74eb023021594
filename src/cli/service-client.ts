import type { IncomingMessage } from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Credentials, credentialsFile } from '../host/credentials.js';
import { baseUrlVariable, variable } from '../host/environment.js';
import { homePath } from '../host/home.js';
import { liveRecord } from '../host/service-record.js';
import type { Reply } from '../mcp/tool.js';
import { Refusal } from '../service/refusal.js';
import { note } from './terminal.js';

export interface CallOptions {
  signal?: AbortSignal;
  /** Whether to start the local service if it is not running. Default true. */
  autoStart?: boolean;
  /** For a command that reports broken settings itself. */
  quiet?: boolean;
}

interface PostOptions extends CallOptions {
  /** Which of the home's tokens to use, unless HOLDFAST_TOKEN gives another. */
  identity: keyof Credentials;
}

/** No connection was made, so the service has certainly not seen the request. */
export class Unreachable extends Error {}

/** The connection broke after the request was sent: the service may or may not have acted on it. */
export class ConnectionLost extends Error {
  constructor() {
    super(
      'The connection to the service broke before it answered, so the call may or may not have taken effect. ' +
        'It was not sent again. Runs go on: list them to see, or repeat a start with the same request id.',
    );
  }
}

export const remoteUrl = () => baseUrlVariable('HOLDFAST_URL')?.replace(/\/mcp$/, '');

async function locate({ identity, autoStart = true }: PostOptions) {
  const token = variable('HOLDFAST_TOKEN');
  const url = remoteUrl();
  if (url && !token) throw new Error('HOLDFAST_URL needs HOLDFAST_TOKEN. Make one with `holdfast token create`.');
  if (url) return { url, headers: { authorization: `Bearer ${token}` } };

  const home = homePath();
  const record = autoStart ? await (await import('./background-service.js')).ensureService(home) : liveRecord(home);
  if (!record) throw new Unreachable('The service is not running.');
  const authorization = `Bearer ${token ?? credentialsFile.read(home)?.[identity]}`;
  return { url: record.url, headers: { authorization, 'holdfast-cwd': encodeURIComponent(process.cwd()) } };
}

/** Uses node:http because `fetch` gives up on a reply after 300 s, which a long poll can reach. */
async function send(path: string, body: string, options: PostOptions): Promise<IncomingMessage> {
  const { url, headers } = await locate(options);
  const secure = url.startsWith('https:');
  const { request } = secure ? await import('node:https') : await import('node:http');
  return new Promise((resolve, reject) => {
    let connected = false;
    const types = { 'content-type': 'application/json', accept: 'application/json, text/event-stream' };
    // A new connection each time: a failure on a reused one would not tell whether the request had arrived.
    request(`${url}${path}`, {
      method: 'POST',
      agent: false,
      signal: options.signal,
      headers: { ...headers, ...types },
    })
      .on('socket', (socket) =>
        socket.once(secure ? 'secureConnect' : 'connect', () => {
          connected = true;
        }),
      )
      .on('response', resolve)
      .on('error', (error: NodeJS.ErrnoException) => {
        if (options.signal?.aborted) reject(error);
        else if (connected) reject(new ConnectionLost());
        else reject(new Unreachable(`The service at ${url} cannot be reached: ${error.message || error.code}`));
      })
      .end(body);
  });
}

async function refusalIn(response: IncomingMessage): Promise<Refusal> {
  const body = await text(response);
  try {
    const { code, message } = JSON.parse(body).error;
    return new Refusal(String(code), message);
  } catch {
    return new Refusal('http_error', `The service answered HTTP ${response.statusCode}: ${body.slice(0, 200)}`);
  }
}

/** Posts JSON to the service. Sends it again only while it is certain that the service has not seen it. */
export async function post(path: string, body: unknown, options: PostOptions): Promise<IncomingMessage> {
  for (let attempt = 1; ; attempt++) {
    try {
      const response = await send(path, JSON.stringify(body), options);
      if (response.statusCode === 200) return response;
      throw await refusalIn(response);
    } catch (error) {
      if (!(error instanceof Unreachable) || options.autoStart === false || attempt === 5) throw error;
      await sleep(100 * 2 ** attempt, undefined, { signal: options.signal });
    }
  }
}

let hasWarned = false;

function warnOnce(warning: string | undefined): void {
  if (!warning || hasWarned) return;
  hasWarned = true;
  note(`holdfast: warning: ${warning}`);
}

const optionNames: Record<string, string> = {
  from_step: '--from-step',
  'with force': 'with --force',
  actorHandle: '--as',
};

/** The service names a tool's arguments, and the reader has typed options. */
function withOptionNames(message: string): string {
  return message.replace(/(?<![\w"])(from_step|with force|actorHandle)\b/g, (name) => optionNames[name] ?? name);
}

/** Calls a tool as the operator. A reply that is not `ok` is thrown as a refusal, with its other fields in `extra`. */
export async function callTool<Fields = Reply>(name: string, args: object, options: CallOptions = {}): Promise<Fields> {
  // A guard against accidents: a command inside a run is not the operator, so it cannot approve its own gate.
  const identity = variable('HOLDFAST_RUN_ID') ? 'local' : 'operator';
  const response = await post(`/api/${name}`, args, { ...options, identity });
  const body = await text(response).catch((error) => {
    throw options.signal?.aborted ? error : new ConnectionLost();
  });
  const { settingsWarning, ...reply } = JSON.parse(body);
  if (!options.quiet) warnOnce(settingsWarning);
  if (reply.ok) return reply;
  const { ok: _ok, error, ...extra } = reply;
  throw new Refusal(error.code, withOptionNames(error.message), extra);
}
