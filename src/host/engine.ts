import { join } from 'node:path';
import { Client } from '@temporalio/client';
import { NativeConnection } from '@temporalio/worker';
import { Hono } from 'hono';
import type { Logger } from 'pino';
import { CallbackTokens } from '../activities/callback-tokens.js';
import { Connections } from '../activities/connections/connections.js';
import { reapSurvivors } from '../activities/processes/group-ledger.js';
import { Supervisor } from '../activities/processes/supervisor.js';
import type { Settings } from '../activities/settings.js';
import { callbackRoutes } from '../http/callbacks.js';
import { consoleRoutes } from '../http/console/routes.js';
import { messageOf } from '../interpreter/failure.js';
import { adminTool } from '../mcp/admin/tool.js';
import type { Tool } from '../mcp/tool.js';
import { mcpTools } from '../mcp/tools.js';
import type { Caller } from '../service/access.js';
import { sendNotifications } from '../service/notifications.js';
import type { Service } from '../service/service.js';
import { Reconciler } from '../service/temporal/reconciler.js';
import { Temporal } from '../service/temporal/temporal.js';
import { authenticate } from '../service/tokens.js';
import { openStore } from '../store/open.js';
import { createEffects } from './effects.js';
import type { Role } from './environment.js';
import { Metrics } from './metrics.js';
import { payloadStorage } from './payload-storage.js';
import { logRunEvents } from './run-log.js';
import { warnsOfSettings } from './settings.js';
import { installRuntime } from './temporal-runtime.js';
import type { TemporalTarget } from './temporal-server.js';
import { startWorker } from './worker.js';

interface EngineOptions {
  settings: Settings;
  role: Role;
  /** PostgreSQL, in place of SQLite in the home. */
  databaseUrl?: string;
  temporal: TemporalTarget;
  log: Logger;
}

export interface Engine {
  tools: Tool[];
  /** Served only under /api. */
  adminTools: Tool[];
  /** Mounted with no bearer check: each route has a credential of its own. */
  publicRoutes: Hono;
  authenticate(token: string): Promise<Caller | undefined>;
  /** Empty when ready. */
  problems(): Promise<string[]>;
  metrics(): Promise<string>;
  drain(drainMs: number, onWaiting: (effects: string[]) => void): Promise<void>;
  close(): Promise<void>;
}

/** Puts the store, Temporal, the worker and the tools together. */
export async function startEngine({
  settings,
  role,
  databaseUrl,
  temporal: target,
  log,
}: EngineOptions): Promise<Engine> {
  installRuntime(log);
  const { home } = settings;
  const onError = (error: Error) => log.warn({ err: error }, 'A connection to the store was lost.');
  const { store, installation } = await openStore({ home, databaseUrl, onError });
  const metrics = new Metrics(store);
  logRunEvents(store, log);
  const processesDir = join(home, 'processes');
  await reapSurvivors(processesDir);
  const supervisor = new Supervisor(processesDir);

  const connection = await NativeConnection.connect(target.connectionOptions);
  const shared = { connection, namespace: target.namespace, dataConverter: payloadStorage(store) };
  const taskQueue = `holdfast-${installation.id}`;
  const temporal = new Temporal(new Client(shared), { taskQueue, webUrl: target.webUrl, eager: role !== 'gateway' });
  const callbacks = new CallbackTokens(installation.callbackKey, () => settings.publicUrl);
  const connections = new Connections(settings, supervisor);
  const service: Service = { store, settings, temporal, callbacks, connections, builtInTools: [], log };
  const { effects, builtInTools } = createEffects(service, supervisor);
  service.builtInTools = builtInTools;

  const [worker] = await Promise.all([
    role === 'gateway'
      ? undefined
      : startWorker(service, { ...shared, taskQueue, supervisor, effects: metrics.measureEffects(effects) }),
    temporal.registerSearchAttributes(log),
  ]);
  // Workers send notifications, since it is they that hold the secrets.
  const reconciler = new Reconciler(service, worker ? [() => sendNotifications(service)] : []);
  const unreachable = (what: string, probe: Promise<unknown>) =>
    probe.then(
      () => [],
      (error) => [`${what} does not answer: ${messageOf(error)}`],
    );
  const served = (tool: Tool) => metrics.measureTool(warnsOfSettings(tool, settings));

  return {
    tools: mcpTools(service).map(served),
    adminTools: [served(adminTool(service))],
    publicRoutes: new Hono({ strict: false })
      .use('/callbacks/*', metrics.measureCallbacks)
      .route('/callbacks', callbackRoutes(service))
      .route('/console', consoleRoutes(service)),
    authenticate: (token) => authenticate(store, token),
    problems: async () =>
      (await Promise.all([unreachable('The store', store.ping()), unreachable('Temporal', temporal.ping())])).flat(),
    metrics: metrics.page,
    drain: async (drainMs, onWaiting) => worker?.drain(drainMs, onWaiting),
    async close() {
      await reconciler.stop();
      await temporal.endEagerStarts();
      await worker?.stop();
      await connections.close();
      await supervisor.close();
      await connection.close();
      await store.close();
    },
  };
}
