import { randomUUID } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client, Connection } from '@temporalio/client';
import { afterAll, expect } from 'vitest';
import type { Json } from '../support/mcp-client.js';
import type { TestService } from '../support/service.js';
import { until } from '../support/until.js';

/** Short ways to run pipelines on a service and to look at them from outside. */
export function runsOn(service: TestService) {
  let connection: Connection | undefined;
  afterAll(() => connection?.close());

  async function save(steps: Json[], more: object = {}): Promise<string> {
    const name = `p${randomUUID().slice(0, 8)}`;
    expect(await service.pm('save_definition', { definitionJson: { name, steps, ...more } })).toMatchObject({
      ok: true,
    });
    return name;
  }

  async function start(steps: Json[], more: object = {}, inputs: object = {}): Promise<string> {
    const reply = await service.pm('start', { workflowKey: await save(steps, more), inputs });
    expect(reply.error).toBeUndefined();
    return reply.run.runUlid;
  }

  const read = (runUlid: string, more: object = {}) => service.pm('get_run', { runUlid, ...more });

  /** The run, once it has stopped. */
  const stopped = (runUlid: string) =>
    until(async () => {
      const { run } = await read(runUlid, { waitSeconds: 20 });
      return !['pending', 'running', 'waiting'].includes(run.status) && run;
    }, 85_000);

  const openWait = (runUlid: string) =>
    until(async () => {
      const { waits } = await read(runUlid, { includeWaits: true, waitSeconds: 1 });
      return waits.find(({ status }) => status === 'waiting');
    });

  /** A file for commands to append to. */
  function scratch() {
    const path = join(service.work, randomUUID());
    return { path, lines: () => (existsSync(path) ? readFileSync(path, 'utf8').split('\n').slice(0, -1) : []) };
  }

  function temporal(): Client {
    connection ??= Connection.lazy({ address: service.record.temporal.address });
    return new Client({ connection });
  }

  const run = async (...definition: Parameters<typeof start>) => stopped(await start(...definition));
  return { save, start, read, stopped, run, openWait, scratch, temporal };
}

export async function post(url: string, body = '{}'): Promise<number> {
  const response = await fetch(url, { method: 'POST', body });
  await response.arrayBuffer();
  return response.status;
}
