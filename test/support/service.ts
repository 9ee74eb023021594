import { randomUUID } from 'node:crypto';
import { mkdirSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { afterAll, beforeAll } from 'vitest';
import { stringify } from 'yaml';
import { credentialsFile } from '../../src/host/credentials.js';
import { isHomeLocked } from '../../src/host/home-lock.js';
import { liveRecord, type ServiceRecord, serviceFile } from '../../src/host/service-record.js';
import { endAbandonedTemporal } from '../../src/host/temporal-process.js';
import { type Callers, callersOf, type Json } from './mcp-client.js';
import { type Postgres, startPostgres } from './postgres.js';
import { cleanEnv, cliPath, type Env, holdfast, type Running, type RunOptions, temporalCli } from './processes.js';
import { until } from './until.js';

export interface ServiceOptions {
  /** `config.yaml`, as text or as an object. */
  config?: string | object;
  /** `secrets.env`, as text or as names and values. */
  secrets?: string | Record<string, string>;
  env?: Env;
  role?: 'gateway' | 'worker';
}

export type Connection = Callers & { client: Client; close(): Promise<void> };

/** The built service in a temporary home. Run `npm run build` before running a test file by itself. */
export class TestService {
  private readonly root = join(realpathSync(tmpdir()), `holdfast-${randomUUID().slice(0, 13)}`);
  readonly home = join(this.root, 'home');
  /** Where runs work: the default for HTTP callers, and the directory of the CLI and the bridge. */
  readonly work = join(this.home, 'work');
  env: Env = { HOLDFAST_HOME: this.home, HOLDFAST_PORT: '0' };
  private options: ServiceOptions = {};
  private postgres?: Postgres;
  private readonly started: Running[] = [];
  private readonly clients: Client[] = [];
  private shared?: Promise<Connection>;
  private readonly callers = callersOf(async () => {
    this.shared ??= this.connect();
    return (await this.shared).client;
  });

  /** These three go through one MCP client over HTTP, with `full` access. */
  readonly call = this.callers.call;
  readonly pm = this.callers.pm;
  readonly gc = this.callers.gc;

  /** What the service last wrote about itself: its pid, and Temporal's address and pid. */
  get record() {
    return serviceFile.read(this.home) as Required<ServiceRecord>;
  }

  get url(): string {
    return this.record.url;
  }

  /** `local` has full access. */
  get tokens() {
    return credentialsFile.read(this.home) as { local: string; operator: string };
  }

  /** Everything that the service has printed, over all its starts by `start()`. */
  get log(): string {
    return this.started.map(({ output }) => output.stdout + output.stderr).join('');
  }

  /** Sets up the home and starts no service. */
  async prepare(options: ServiceOptions = {}): Promise<this> {
    this.options = options;
    mkdirSync(this.work, { recursive: true });
    if (options.config) this.writeConfig(options.config);
    if (options.secrets) this.writeSecrets(options.secrets);
    if (process.env.HOLDFAST_TEST_STORE === 'postgres' && !('HOLDFAST_DATABASE_URL' in (options.env ?? {}))) {
      this.postgres = await startPostgres();
    }
    this.env = { ...this.env, HOLDFAST_DATABASE_URL: this.postgres?.url, ...options.env };
    return this;
  }

  writeConfig(config: string | object): void {
    writeFileSync(join(this.home, 'config.yaml'), typeof config === 'string' ? config : stringify(config));
  }

  writeSecrets(secrets: string | Record<string, string>): void {
    const lines = () => Object.entries(secrets).map(([name, value]) => `${name}=${JSON.stringify(value)}\n`);
    writeFileSync(join(this.home, 'secrets.env'), typeof secrets === 'string' ? secrets : lines().join(''));
  }

  /** Runs `holdfast serve` and waits until it is ready. */
  async start(): Promise<this> {
    const running = this.spawnCli(['serve', '--role', this.options.role ?? 'all']);
    this.started.push(running);
    const { child, output } = running;
    const ready = () => this.record?.pid === child.pid && this.record.state === 'running';
    const exited = () => child.exitCode !== null || child.signalCode !== null;
    await until(() => ready() || exited(), 90_000).catch(() => child.kill('SIGKILL'));
    if (!ready()) throw new Error(`The service did not start.\n${output.stdout}${output.stderr}`);
    return this;
  }

  /** A real MCP client: over HTTP with `token` (default: `local`), or through `holdfast mcp`. */
  async connect(options: { transport?: 'http' | 'stdio'; token?: string; cwd?: string; env?: Env } = {}) {
    const client = new Client({ name: 'holdfast-tests', version: '1.0.0' });
    this.clients.push(client);
    await client.connect(
      options.transport === 'stdio'
        ? new StdioClientTransport(this.bridgeCommand(options))
        : new StreamableHTTPClientTransport(new URL(`${this.url}/mcp`), {
            requestInit: { headers: { authorization: `Bearer ${options.token ?? this.tokens.local}` } },
          }),
    );
    return { client, ...callersOf(() => client), close: () => client.close() } satisfies Connection;
  }

  /** What an MCP host would be configured with. */
  bridgeCommand({ cwd = this.work, env }: RunOptions = {}) {
    const variables = { ...cleanEnv, ...this.env, ...env } as Record<string, string>;
    return { command: process.execPath, args: [cliPath, 'mcp'], cwd, env: variables };
  }

  /** Calls any tool as the CLI does, as the operator unless a token is given. */
  async api(tool: string, args: object = {}, token = this.tokens.operator): Promise<Json> {
    const headers = { authorization: `Bearer ${token}` };
    return (await fetch(`${this.url}/api/${tool}`, { method: 'POST', headers, body: JSON.stringify(args) })).json();
  }

  /** Runs `holdfast` to its end: `{code, stdout, stderr}`. */
  cli(args: string[], options?: RunOptions) {
    return this.spawnCli(args, options).done;
  }

  /** Starts `holdfast`, for a test that watches its output or sends it a signal. */
  spawnCli(args: string[], options: RunOptions = {}): Running {
    return holdfast(args, { cwd: this.work, ...options, env: { ...this.env, ...options.env } });
  }

  /** Runs the Temporal CLI against this service's server: `{code, stdout, stderr}`. */
  temporal(args: string[]) {
    const { address, namespace } = this.record.temporal;
    return temporalCli([...args, '--address', address, '--namespace', namespace]);
  }

  /** Kills the service alone, as a crash would. Its children are left behind. */
  kill9(): Promise<void> {
    return this.signal('SIGKILL');
  }

  /** Stops the service with SIGTERM if it still runs, and starts it again in the same home. */
  async restart(): Promise<void> {
    await this.signal('SIGTERM');
    await this.start();
  }

  /** Ends every process, also a service that the CLI started, and deletes the home. */
  async stop(): Promise<void> {
    await Promise.allSettled(this.clients.map((client) => client.close()));
    await this.kill9();
    for (const { child } of this.started) child.kill('SIGKILL');
    await endAbandonedTemporal(this.home);
    await this.postgres?.stop();
    // The supervisor and its commands outlive a killed service by a moment, and may still write in the home.
    await until(() => {
      rmSync(this.root, { recursive: true, force: true });
      return true;
    });
  }

  private async signal(signal: NodeJS.Signals): Promise<void> {
    const pid = liveRecord(this.home)?.pid;
    if (pid === undefined) return;
    process.kill(pid, signal);
    await until(() => !isHomeLocked(this.home));
  }
}

type LateOptions = ServiceOptions | (() => ServiceOptions | Promise<ServiceOptions>);

export async function startService(options?: ServiceOptions): Promise<TestService> {
  const service = new TestService();
  try {
    return await (await service.prepare(options)).start();
  } catch (error) {
    await service.stop();
    throw error;
  }
}

/** One service for a file or a `describe`. Give a function where the options need an earlier `beforeAll`. */
export function useService(options: LateOptions = {}): TestService {
  const service = new TestService();
  beforeAll(async () => {
    await service.prepare(typeof options === 'function' ? await options() : options);
    await service.start();
  });
  afterAll(() => service.stop());
  return service;
}
