import type { RequestListener } from 'node:http';
import { getRequestListener, type HttpBindings } from '@hono/node-server';
import { type Context, Hono } from 'hono';
import type { Logger } from 'pino';
import { parseJson } from '../interpreter/json.js';
import { answerMcp } from '../mcp/server.js';
import type { Tool } from '../mcp/tool.js';
import type { Caller } from '../service/access.js';
import { Refusal } from '../service/refusal.js';
import { checkHostAndOrigin, limitBodyTo, requireBearer } from './guards.js';
import { OpenCalls } from './open-calls.js';
import { statusOf } from './statuses.js';

/** Room for the largest inputs, sent as JSON text inside JSON. */
const bodyLimitBytes = 16 * 1024 * 1024;

interface ServedEngine {
  tools: Tool[];
  adminTools: Tool[];
  publicRoutes: Hono;
  authenticate(token: string): Promise<Caller | undefined>;
  metrics(): Promise<string>;
}

interface AppOptions {
  publicUrl: string;
  allowedHosts: string[];
  /** False for a worker, which takes no tool calls or callbacks. */
  servesCalls: boolean;
  /** Served under /api whether or not the engine has started. They may throw a refusal. */
  controlTools: Pick<Tool, 'name' | 'call'>[];
  authenticateLocal(token: string): Caller | undefined;
  /** Refuses as `unavailable` if the engine does not start soon. */
  engine(): Promise<ServedEngine>;
  problems(): Promise<string[]>;
  log: Logger;
}

export interface HttpApp {
  handler: RequestListener;
  finishCalls(): Promise<void>;
}

type Env = { Bindings: HttpBindings; Variables: { caller: Caller } };

const utf8 = new TextDecoder('utf-8', { fatal: true });

async function jsonBody(c: Context): Promise<unknown> {
  const bytes = await c.req.arrayBuffer();
  try {
    return bytes.byteLength === 0 ? {} : parseJson(utf8.decode(bytes));
  } catch (error) {
    throw new Refusal('invalid_json', `The request body is not JSON in UTF-8: ${(error as Error).message}`);
  }
}

const limitBody = limitBodyTo(bodyLimitBytes);

export function createApp(options: AppOptions): HttpApp {
  const { engine, servesCalls, log } = options;
  const app = new Hono<Env>();
  const calls = new OpenCalls();
  const callContext = (c: Context<Env>) => ({ caller: c.var.caller, signal: calls.signalFor(c.env.outgoing) });
  const sameSite = checkHostAndOrigin(options.publicUrl, options.allowedHosts);
  const bearer = requireBearer({
    local: options.authenticateLocal,
    named: async (token) => (await engine()).authenticate(token),
  });

  async function apiTool(name: string) {
    const named = (tool: { name: string }) => tool.name === name;
    const control = options.controlTools.find(named);
    if (control || !servesCalls) return control;
    const { tools, adminTools } = await engine();
    return tools.find(named) ?? adminTools.find(named);
  }

  app.get('/healthz', (c) => c.json({ ok: true }));
  app.get('/readyz', async (c) => {
    const problems = await options.problems();
    return c.json({ ok: problems.length === 0, problems }, problems.length === 0 ? 200 : 503);
  });
  app.get('/metrics', sameSite, bearer, async (c) =>
    c.body(await (await engine()).metrics(), 200, { 'Content-Type': 'text/plain; version=0.0.4; charset=utf-8' }),
  );
  app.post('/api/:tool', sameSite, bearer, limitBody, async (c) => {
    const tool = await apiTool(c.req.param('tool'));
    return tool ? c.json(await tool.call(await jsonBody(c), callContext(c))) : c.notFound();
  });

  if (servesCalls) {
    app.post('/mcp', sameSite, bearer, limitBody, async (c) =>
      answerMcp(c.req.raw, await jsonBody(c), (await engine()).tools, callContext(c)),
    );
    app.all('/mcp', sameSite, bearer, (c) => {
      c.header('Allow', 'POST');
      throw new Refusal('method_not_allowed', 'This MCP endpoint keeps no sessions and takes only POST.');
    });
    // Callback URLs are left out: their token is the credential, and a proxy may send them under any host name.
    app.use('/console/*', sameSite);
    const { authenticateLocal } = options;
    app.all('*', async (c) => (await engine()).publicRoutes.fetch(c.req.raw, { ...c.env, authenticateLocal }));
  }

  const refuse = (c: Context, refusal: Refusal, status = statusOf(refusal)) =>
    c.json({ ok: false, error: { code: refusal.code, message: refusal.message } }, status);
  app.notFound((c) => {
    const hint = servesCalls ? '' : ' This process is a worker: send calls to a gateway.';
    return refuse(c, new Refusal('not_found', `Nothing is served at ${c.req.method} ${c.req.path}.${hint}`));
  });
  app.onError((error, c) => {
    if (error instanceof Refusal) return refuse(c, error);
    // The path is not logged, since a callback's holds its token.
    log.error({ err: error }, 'An HTTP request failed.');
    return refuse(c, new Refusal('internal_error', 'The service failed to answer. Its log has the cause.'), 500);
  });

  // Steps call `fetch` in this process, and must get the standard Request and Response.
  return {
    handler: getRequestListener(app.fetch, { overrideGlobalObjects: false }),
    finishCalls: () => calls.finish(),
  };
}
