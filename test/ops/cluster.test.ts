import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import pg from 'pg';
import { afterAll, describe, expect, test } from 'vitest';
import { useCluster } from '../support/cluster.js';
import { startMockHttp } from '../support/mock-http.js';
import { hasPostgres } from '../support/postgres.js';
import { isAlive } from '../support/processes.js';
import { until } from '../support/until.js';
import { installPipeline, metricsOf } from './fixtures.js';

const chat = await startMockHttp();
afterAll(() => chat.close());

describe.skipIf(!hasPostgres)('two gateways and two workers', () => {
  const cluster = useCluster({ config: { notify: { url: `${chat.url}/hook` } } });
  const { gateways, workers } = cluster;
  const workFile = (name: string) => join(gateways[0].work, name);
  const linesOf = (name: string) => readFileSync(workFile(name), 'utf8').trim().split('\n');
  const waitForFile = (name: string) => `while [ ! -e ${name} ]; do sleep 0.05; done`;

  async function start(workflow: string, steps: object[]): Promise<string> {
    installPipeline(gateways, workflow, { steps });
    const started = await gateways[0].gc('run', { workflow, async: true });
    expect(started.ok).toBe(true);
    return started.execution_id;
  }

  /** The callback URL as the second gateway gives it out. */
  const callbackOf = (runUlid: string) =>
    until(async () => (await gateways[1].pm('get_run', { runUlid, includeWaits: true })).waits[0].callbackUrl);

  /** Waits until a command writes its pid, and finds the worker among its ancestors. */
  async function commandOf(name: string) {
    const pid = await until(() => Number(linesOf(name).at(-1)));
    const supervisor = execFileSync('ps', ['-o', 'ppid=', '-p', `${pid}`], { encoding: 'utf8' }).trim();
    const parent = Number(execFileSync('ps', ['-o', 'ppid=', '-p', supervisor], { encoding: 'utf8' }));
    return { pid, worker: workers.findIndex(({ record }) => record.pid === parent) };
  }

  test('a run that starts on one gateway is completed through the other', async () => {
    const id = await start('relay', [
      { shell: 'echo once >> relay' },
      { id: 'reply', wait: {} },
      { set: '${{ steps.reply.payload }}' },
    ]);
    const watched = gateways[0].gc('watch', { id, timeout: 60 });
    const url = await callbackOf(id);
    expect(url).toContain(gateways[1].url);
    const headers = { 'content-type': 'application/json' };
    expect((await fetch(url, { method: 'POST', headers, body: '{"text":"a\\u0000б"}' })).status).toBe(200);
    expect((await watched).ok).toBe(true);
    expect(await gateways[0].gc('wait', { id })).toMatchObject({ status: 'complete', result: { text: 'a\0б' } });
    expect(linesOf('relay')).toEqual(['once']);
  });

  test('runs get search attributes from either gateway, though all processes registered them at once', async () => {
    installPipeline(gateways, 'marked', { steps: [{ set: 1 }] });
    for (const gateway of gateways) {
      const { execution_id: id } = await gateway.gc('run', { workflow: 'marked' });
      const { stdout } = await gateway.temporal(['workflow', 'describe', '-w', id, '-o', 'json']);
      expect(stdout).toContain('HoldfastRoot');
    }
  });

  test('one request id sent to both gateways starts one run', async () => {
    installPipeline(gateways, 'single', { steps: [{ set: 1 }] });
    const { stdout } = await gateways[0].cli(['token', 'create', 'team', '--access', 'use']);
    const args = { action: 'run', workflow: 'single', request_id: 'r1' };
    const replies = await Promise.all(
      [...gateways, ...gateways].map((each) => each.api('gc_workflow', args, stdout.trim())),
    );
    expect(replies.map(({ status }) => status)).toEqual(Array(4).fill('complete'));
    expect(new Set(replies.map((reply) => reply.execution_id)).size).toBe(1);
  });

  test('a cancel through a gateway ends a command on a worker', async () => {
    const id = await start('endless', [{ shell: `echo $$ > endless; ${waitForFile('never')}` }]);
    const { pid } = await commandOf('endless');
    await gateways[1].gc('cancel', { id });
    await until(() => !isAlive(pid));
    expect((await gateways[0].gc('wait', { id })).status).toBe('cancelled');
  });

  test('each failure is notified once', async () => {
    const ids = await Promise.all([1, 2, 3, 4, 5, 6].map((n) => start(`doomed${n}`, [{ fail: 'No.' }])));
    const told = () => chat.requests.map(({ body }) => JSON.parse(body).runId).filter((id) => ids.includes(id));
    await until(() => new Set(told()).size === ids.length);
    await until(async () => /^holdfast_notifications_retrying 0$/m.test(await metricsOf(workers[0])));
    expect(told()).toHaveLength(ids.length);
  });

  test('every process goes on after PostgreSQL drops its connections', async () => {
    const admin = new pg.Client(cluster.postgres.url);
    await admin.connect();
    await admin.query(
      "select pg_terminate_backend(pid, 5000) from pg_stat_activity where pid <> pg_backend_pid() and backend_type = 'client backend'",
    );
    await admin.end();
    for (const { url } of [...gateways, ...workers]) await until(async () => (await fetch(`${url}/readyz`)).ok);
    const id = await start('after', [{ shell: 'echo fine' }]);
    expect(await gateways[1].gc('wait', { id })).toMatchObject({ status: 'complete', result: 'fine' });
  });

  test('a run survives the loss of either worker', { timeout: 180_000 }, async () => {
    const id = await start('survivor', [
      { shell: 'echo before >> survivor-log' },
      { shell: `echo $$ >> survivor; ${waitForFile('go')}`, idempotent: true },
      { shell: 'echo after >> survivor-log' },
    ]);
    const first = await commandOf('survivor');
    await workers[first.worker].kill9();
    await until(() => linesOf('survivor').length === 2);
    const second = await commandOf('survivor');
    expect(isAlive(first.pid)).toBe(false);
    expect(second.worker).toBe(1 - first.worker);

    await workers[first.worker].start();
    await workers[second.worker].kill9();
    await until(() => !isAlive(second.pid));
    writeFileSync(workFile('go'), '');
    expect((await gateways[1].gc('wait', { id, timeout: 50 })).status).toBe('complete');
    expect(linesOf('survivor-log')).toEqual(['before', 'after']);
  });
});
