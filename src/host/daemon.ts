import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import type { Settings } from '../activities/settings.js';
import type { HttpApp } from '../http/app.js';
import { serverInfo } from '../mcp/handshake.js';
import { Refusal } from '../service/refusal.js';
import { controlTools } from './control-tools.js';
import { localAuthenticator } from './credentials.js';
import { startEmbeddedTemporal } from './embedded-temporal.js';
import type { Engine } from './engine.js';
import type { Environment, Role } from './environment.js';
import type { Listener } from './listener.js';
import { type ServiceRecord, serviceFile } from './service-record.js';
import type { TemporalServer } from './temporal-server.js';

/** How long a request that arrives during start-up is held before it is told to come back. */
const startPatienceMs = 10_000;
const closePatienceMs = 15_000;

/** The life of the service process, from the moment it has the home and its port until it exits. */
export class Daemon {
  private record: ServiceRecord;
  private settings?: Settings;
  private temporal?: TemporalServer;
  private http?: HttpApp;
  private engine?: Engine;
  private engineBegun = false;
  private starting?: Promise<void>;
  private readonly hurry = new AbortController();

  constructor(
    private readonly home: string,
    role: Role,
    private readonly environment: Environment,
    private readonly listener: Listener,
    private readonly log: Logger,
  ) {
    const { version } = serverInfo;
    this.record = { state: 'starting', waitingFor: [], version, pid: process.pid, role, url: listener.url };
  }

  start(): Promise<void> {
    // A stop takes Temporal away from a start that is under way, and then ends the process itself.
    this.starting = this.startParts().catch((error) => {
      if (this.record.state !== 'stopping') throw error;
    });
    return this.starting;
  }

  /** Ends the process. Calling it again changes nothing, except that a drain of zero cuts the first one short. */
  async stop(drainMs: number, actor?: string): Promise<void> {
    if (this.record.state === 'stopping') {
      if (drainMs === 0) this.hurry.abort();
      return;
    }
    this.report({ state: 'stopping', waitingFor: [] });
    this.log.info({ drainMs, actor }, 'Stopping.');
    const overdue = sleep(drainMs + closePatienceMs).then(() => {
      throw new Error('The service did not stop in time.');
    });
    try {
      await Promise.race([this.stopParts(drainMs), overdue]);
    } catch (error) {
      this.log.error({ err: error }, 'The stop was not clean. Runs resume at the next start.');
      process.exitCode = 1;
    }
    rmSync(serviceFile.path(this.home), { force: true });
    this.log.info('Stopped.');
    process.exit();
  }

  private async startParts(): Promise<void> {
    const { home, environment, log, listener } = this;
    const authenticateLocal = localAuthenticator(home);
    this.report({});
    const context = { home, environment, log, report: this.report };
    this.temporal = environment.externalTemporal
      ? (await import('./external-temporal.js')).externalTemporal(context)
      : await startEmbeddedTemporal(context);
    // The directory that the service was started from may be deleted while it runs.
    process.chdir(home);

    // The heavy modules load while Temporal starts.
    const [{ loadSettings }, { createApp }, { startEngine }] = await Promise.all([
      import('./settings.js'),
      import('../http/app.js'),
      import('./engine.js'),
    ]);
    const settings = loadSettings(home, environment.publicUrl ?? listener.url, log);
    this.settings = settings;
    const { role } = this.record;
    this.http = createApp({
      publicUrl: settings.publicUrl,
      allowedHosts: [environment.host, ...environment.allowedHosts],
      servesCalls: role !== 'worker',
      controlTools: controlTools({
        status: () => this.status(),
        stop: (drainMs, actor) => void this.stop(drainMs, actor),
      }),
      authenticateLocal,
      engine: () => this.startedEngine(),
      problems: () => this.readinessProblems(),
      log,
    });
    listener.handleWith(this.http.handler);

    const temporal = await this.temporal.ready();
    if (this.record.state === 'stopping') return;
    this.engineBegun = true;
    this.engine = await startEngine({ settings, role, databaseUrl: environment.databaseUrl, temporal, log });
    this.report({ state: 'running', waitingFor: [] });
    log.info({ url: listener.url, role, home, temporalWeb: temporal.webUrl }, 'Holdfast is ready.');
  }

  private async stopParts(drainMs: number): Promise<void> {
    // A starting engine may already have taken work.
    if (this.engineBegun) await this.starting;
    const drained = this.engine?.drain(drainMs, (effects) => {
      this.log.info({ effects }, 'Waiting for running effects.');
      this.report({ waitingFor: effects });
    });
    if (!this.hurry.signal.aborted) await Promise.race([drained, once(this.hurry.signal, 'abort')]);
    await this.http?.finishCalls();
    this.listener.close();
    // With the drain cut short, effects end as they do in a crash: the journal knows of each one.
    if (!this.hurry.signal.aborted) await this.engine?.close();
    await this.temporal?.stop();
  }

  private readonly report = (change: Partial<ServiceRecord>): void => {
    const state = this.record.state === 'stopping' ? 'stopping' : (change.state ?? this.record.state);
    this.record = { ...this.record, ...change, state };
    serviceFile.write(this.home, this.record, { durable: false });
  };

  private async startedEngine(): Promise<Engine> {
    if (!this.engine) await Promise.race([this.starting, sleep(startPatienceMs)]);
    if (this.engine) return this.engine;
    throw new Refusal('unavailable', `${(await this.readinessProblems()).join(' ')} Try again shortly.`);
  }

  private async readinessProblems(): Promise<string[]> {
    const { state, waitingFor } = this.record;
    if (state === 'running' && this.engine) return this.engine.problems();
    return [`The service is ${state}.`, ...waitingFor.map((what) => `It waits for ${what}.`)];
  }

  private async status(): Promise<ServiceRecord & { problems: string[] }> {
    const engineProblems = this.record.state === 'running' ? await this.readinessProblems() : [];
    return { ...this.record, problems: [...(this.settings?.problems() ?? []), ...engineProblems] };
  }
}
