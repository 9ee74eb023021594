import assert from 'node:assert/strict';
import { execFile, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { credentialsFile } from '../dist/host/credentials.js';
import { serviceFile } from '../dist/host/service-record.js';

const cliPath = join(import.meta.dirname, '../dist/cli/main.js');
const ownEnv = Object.entries(process.env).filter(([name]) => !/^(TEMPORAL_|HOLDFAST_(?!TEMPORAL_BIN))/.test(name));

export async function until(condition) {
  for (const deadline = Date.now() + 600_000; Date.now() < deadline; await sleep(5)) {
    const value = await condition();
    if (value) return value;
  }
  throw new Error(`Waited in vain for ${condition}`);
}

/** The built service with its default settings, in a temporary home, and a real MCP client. */
export class Rig {
  home = mkdtempSync(join(tmpdir(), 'holdfast-bench-'));
  #clients = [];

  constructor({ config = {}, env = {} } = {}) {
    writeFileSync(join(this.home, 'config.yaml'), JSON.stringify(config));
    this.env = { ...Object.fromEntries(ownEnv), HOLDFAST_HOME: this.home, HOLDFAST_PORT: '0', ...env };
  }

  async start() {
    this.process = spawn(process.execPath, [cliPath, 'serve'], { env: this.env, stdio: 'ignore' });
    this.record = await until(() => {
      assert.equal(this.process.exitCode, null, 'The service exited.');
      const record = serviceFile.read(this.home);
      return record?.pid === this.process.pid && record.state === 'running' && record;
    });
    Object.assign(this, await this.connect('stdio'));
    return this;
  }

  /** Calls that throw on a refusal, so that no figure is of a call that failed. */
  async connect(transport) {
    const client = new Client({ name: 'bench', version: '1' });
    const requestInit = { headers: { authorization: `Bearer ${credentialsFile.read(this.home).local}` } };
    await client.connect(
      transport === 'stdio'
        ? new StdioClientTransport({ command: process.execPath, args: [cliPath, 'mcp'], env: this.env, cwd: this.home })
        : new StreamableHTTPClientTransport(new URL(`${this.record.url}/mcp`), { requestInit }),
    );
    this.#clients.push(client);
    const call = async (name, args) => {
      const { structuredContent } = await client.callTool({ name, arguments: args }, undefined, { timeout: 600_000 });
      if (!structuredContent.ok) throw new Error(`${name}: ${JSON.stringify(structuredContent)}`);
      return structuredContent;
    };
    return {
      call,
      pm: (action, args) => call('pm_workflow', { action, ...args }),
      gc: (action, args) => call('gc_workflow', { action, ...args }),
      close: () => client.close(),
    };
  }

  cli(...args) {
    return promisify(execFile)(process.execPath, [cliPath, ...args], {
      env: this.env,
      cwd: this.home,
      maxBuffer: 2 ** 28,
    });
  }

  /** Saves a definition, and gives the function that runs it until it has the status. */
  async saved(definitionJson, status = 'completed') {
    const { workflowKey } = (await this.pm('save_definition', { definitionJson })).definition;
    return async (inputs) => {
      const { run } = await this.pm('start', { workflowKey, inputs, waitSeconds: 300 });
      assert.equal(run.status, status, JSON.stringify(run.errorJson));
      return run;
    };
  }

  memoryMiB(pid = this.process.pid) {
    return Number(execFileSync('ps', ['-o', 'rss=', '-p', `${pid}`])) / 1024;
  }

  async kill(signal) {
    await Promise.all(this.#clients.splice(0).map((client) => client.close()));
    const exited = once(this.process, 'exit');
    if (this.process.kill(signal)) await exited;
  }

  async stop() {
    await this.kill('SIGTERM');
    rmSync(this.home, { recursive: true, force: true });
  }
}

/** Starts things in order, hands them to `work`, and stops them whatever happens. */
export async function using(work) {
  const started = [];
  try {
    await work(async (starting) => started[started.push(await starting) - 1]);
  } finally {
    for (const thing of started.reverse()) await thing.stop();
  }
}

export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

export function commandChain(count, key = `chain-${count}`) {
  const steps = times(count, (index) => ({
    key: `step_${index}`,
    name: `Step ${index}`,
    kind: 'tool',
    needs: index === 0 ? [] : [`step_${index - 1}`],
    tool: { id: 'command', action: 'run' },
    inputs: { command: 'echo hi' },
  }));
  return { schemaVersion: 1, workflow: { key, name: key, version: '1.0.0', steps } };
}

export function fanOut(count, step = { shell: 'echo hi' }, name = `fan-out-${count}`) {
  return { name, steps: [{ each: `range(${count})`, concurrency: 16, steps: [step] }] };
}
