import { mkdirSync, mkdtempSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect } from 'vitest';
import { stringify } from 'yaml';
import type { RunOptions } from '../support/processes.js';
import type { TestService } from '../support/service.js';
import { until } from '../support/until.js';

export type Files = Record<string, string | object>;

/** A folder of one test's own, with `holdfast` run inside it. An object is written as YAML. */
export function workspace(service: TestService, files: Files = {}) {
  const cwd = mkdtempSync(join(service.work, 'test-'));
  function write(more: Files) {
    for (const [name, content] of Object.entries(more)) {
      mkdirSync(dirname(join(cwd, name)), { recursive: true });
      writeFileSync(join(cwd, name), typeof content === 'string' ? content : stringify(content));
    }
  }
  write(files);
  const spawn = (args: string[], options?: RunOptions) => service.spawnCli(args, { cwd, ...options });
  const cli = (...args: string[]) => spawn(args).done;
  async function ok(...args: string[]) {
    const { code, stdout, stderr } = await cli(...args);
    expect(code, stderr).toBe(0);
    return stdout;
  }
  return {
    cwd,
    write,
    spawn,
    cli,
    ok,
    json: async (...args: string[]) => JSON.parse(await ok(...args, '--json')),
    /** Starts a run, and gives its id once it has this status. */
    async startUntil(status: string, ...args: string[]) {
      const runUlid = (await ok('run', ...args, '--detach')).trim();
      await runWhen(service, runUlid, status);
      return runUlid;
    },
  };
}

export function runWhen(service: TestService, runUlid: string, status: string) {
  return until(async () => {
    const { run } = await service.pm('get_run', { runUlid });
    expect(run.status).toBe(status);
    return run;
  }).catch(async (error) => {
    const history = await service.temporal(['workflow', 'show', '--workflow-id', runUlid]);
    throw new Error(`${error.message}\n${history.stdout}\n${service.log.slice(-4000)}`);
  });
}

export const graph = (key: string, steps: object[], more = {}) => ({
  schemaVersion: 1,
  workflow: { key, name: key, version: '1.0.0', steps, ...more },
});

export const commandStep = (key: string, command: string) => ({
  key,
  name: key,
  kind: 'tool',
  tool: { id: 'command', action: 'run' },
  inputs: { command },
});
