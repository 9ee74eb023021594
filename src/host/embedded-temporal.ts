import { setTimeout as sleep } from 'node:timers/promises';
import { freePort, rememberedPorts, rememberPorts } from './ports.js';
import { temporalBinary } from './temporal-binary.js';
import { endAbandonedTemporal, spawnTemporal, type TemporalPorts, type TemporalProcess } from './temporal-process.js';
import type { TemporalContext, TemporalServer, TemporalTarget } from './temporal-server.js';

const namespace = 'default';
const daySeconds = 24 * 60 * 60;
const retentionDays = 90;
const startAttempts = 4;
const stopPatienceMs = 3000;
const steadyAfterMs = 5000;

/** Spawns the Temporal dev server, and returns while that is still starting. */
export async function startEmbeddedTemporal(context: TemporalContext): Promise<TemporalServer> {
  const { home, log, report } = context;
  const binary = await temporalBinary((folder) => {
    log.info(`Installing the Temporal CLI into ${folder}. This happens once.`);
    report({ state: 'installing', waitingFor: [`the Temporal CLI, which is being installed into ${folder}`] });
  });
  report({ state: 'starting', waitingFor: [] });
  await endAbandonedTemporal(home);
  const server = new EmbeddedTemporal(binary, context);
  await server.spawnOnFreePorts();
  return server;
}

class EmbeddedTemporal implements TemporalServer {
  private ports!: TemporalPorts;
  private current!: TemporalProcess;
  private stopping = false;

  constructor(
    private readonly binary: string,
    private readonly context: TemporalContext,
  ) {
    process.once('exit', () => this.current?.child.kill('SIGKILL'));
  }

  async spawnOnFreePorts(): Promise<void> {
    const { home, environment } = this.context;
    const remembered = rememberedPorts(home);
    const standard = environment.port === 0 ? {} : { temporal: 7233, temporalWeb: 8233 };
    const temporal = await freePort(remembered.temporal ?? standard.temporal);
    this.ports = { temporal, temporalWeb: await freePort(remembered.temporalWeb ?? standard.temporalWeb, temporal) };
    this.spawn();
  }

  async ready(): Promise<TemporalTarget> {
    // Another process can take a port between the choice and the server's bind.
    for (let attempt = 1; ; attempt++) {
      const failure = await this.current.listening.catch((error: Error) => error);
      if (!failure) break;
      if (attempt === startAttempts || this.stopping) throw failure;
      await this.spawnOnFreePorts();
    }
    rememberPorts(this.context.home, this.ports);
    void this.keepAlive();
    await extendRetention(this.address);
    return { connectionOptions: { address: this.address }, namespace, webUrl: this.webUrl };
  }

  async stop(): Promise<void> {
    this.stopping = true;
    const { child, exited } = this.current;
    child.kill('SIGTERM');
    // Every write that the server acknowledged is already on disk.
    const impatience = setTimeout(() => child.kill('SIGKILL'), stopPatienceMs);
    await exited;
    clearTimeout(impatience);
  }

  private get address(): string {
    return `127.0.0.1:${this.ports.temporal}`;
  }

  private get webUrl(): string {
    return this.context.environment.temporalWebUrl ?? `http://127.0.0.1:${this.ports.temporalWeb}`;
  }

  private spawn(): void {
    const { home, log, report } = this.context;
    this.current = spawnTemporal(this.binary, home, this.ports, log);
    // The failure is read later, perhaps after it has happened.
    this.current.listening.catch(() => {});
    report({ temporal: { address: this.address, namespace, webUrl: this.webUrl, pid: this.current.child.pid } });
  }

  /** Restarts on the same ports, where the client and the worker find it again by themselves. */
  private async keepAlive(): Promise<void> {
    const { log } = this.context;
    for (let earlyExits = 0; ;) {
      const since = Date.now();
      const output = await this.current.exited;
      earlyExits = Date.now() - since < steadyAfterMs ? earlyExits + 1 : 0;
      await sleep(Math.min(100 * 2 ** earlyExits, 10_000));
      if (this.stopping) return;
      log.warn({ output }, 'The Temporal server exited. Starting it again.');
      this.spawn();
    }
  }
}

/** The dev server makes its namespace with one day's retention. Any other value is an operator's choice, and stays. */
async function extendRetention(address: string): Promise<void> {
  const { Connection } = await import('@temporalio/client');
  const { msToTs } = await import('@temporalio/common');
  const connection = Connection.lazy({ address });
  try {
    const { config } = await connection.workflowService.describeNamespace({ namespace });
    if (Number(config?.workflowExecutionRetentionTtl?.seconds) !== daySeconds) return;
    const workflowExecutionRetentionTtl = msToTs(retentionDays * daySeconds * 1000);
    await connection.workflowService.updateNamespace({ namespace, config: { workflowExecutionRetentionTtl } });
  } finally {
    await connection.close();
  }
}
