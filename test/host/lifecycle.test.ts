import { once } from 'node:events';
import { existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { freePort } from '../../src/host/ports.js';
import { temporalBinary } from '../../src/host/temporal-binary.js';
import { sendJson, startMockHttp } from '../support/mock-http.js';
import { isAlive, start } from '../support/processes.js';
import { useService } from '../support/service.js';
import { startTemporal } from '../support/temporal.js';
import { until } from '../support/until.js';
import { emptyHome, held, saveCommands } from './fixtures.js';

const statusOf = async (service) => JSON.parse((await service.cli(['status', '--json'])).stdout);

describe('a running service', () => {
  const service = useService();
  const finish = async (args) => (await service.pm('start', { ...args, waitSeconds: 50 })).run.status;

  test('tells where it is, keeps its home private and logs JSON', async () => {
    const status = await statusOf(service);
    expect(status).toMatchObject({ running: true, url: service.url, temporal: { namespace: 'default' }, problems: [] });
    expect([status.pid, status.temporal.pid].map(isAlive)).toEqual([true, true]);
    expect((await fetch(status.temporal.webUrl)).status).toBe(200);
    expect(statSync(service.home).mode & 0o777).toBe(0o700);
    expect(statSync(join(service.home, 'credentials.json')).mode & 0o777).toBe(0o600);
    const lines = service.log.trim().split('\n');
    expect(lines.map((line) => JSON.parse(line).msg)).toContain('Holdfast is ready.');
  });

  test('keeps histories for 90 days', async () => {
    const { stdout } = await service.temporal(['operator', 'namespace', 'describe', '--output', 'json']);
    expect(JSON.parse(stdout).config.workflowExecutionRetentionTtl).toBe(`${90 * 86_400}s`);
  });

  test('names its runs, steps and waits in Temporal', async () => {
    const text = 'version: 1.2.0\nsteps: [{ id: nap, name: Take a nap, sleep: 10ms }, { id: ship, approve: Go? }]';
    const { runUlid } = (await service.api('admin', { action: 'run', name: 'shown', text, contextRef: 'c7' })).run;
    await service.pm('get_run', { runUlid, waitSeconds: 50 });
    const ask = async (...args) => (await service.temporal(['workflow', ...args])).stdout;
    const attributes = `HoldfastStatus="waiting" and HoldfastVersion="1.2.0" and HoldfastContext="c7" and HoldfastRoot="${runUlid}"`;
    await until(async () =>
      (await ask('list', '-q', `WorkflowType="holdfast.shown" and ${attributes}`)).includes(runUlid),
    );
    expect(await ask('metadata', '-w', runUlid)).toContain('ship waits for a person');
    const { events } = JSON.parse(await ask('show', '-w', runUlid, '-o', 'json'));
    const timers = events.filter(({ eventType }) => eventType === 'EVENT_TYPE_TIMER_STARTED');
    expect(timers.map(({ userMetadata }) => atob(userMetadata.summary.data))).toContain('"Take a nap (nap)"');
  });

  test('refuses a second service in its home', async () => {
    const second = await service.cli(['serve']);
    expect(second.code).toBe(1);
    expect(second.stderr).toContain(`pid ${service.record.pid}`);
    expect(isAlive(service.record.temporal.pid)).toBe(true);
  });

  test('starts again after kill -9, on the same ports, and ends the Temporal server that was left', async () => {
    const hello = await saveCommands(service, 'host.crash', 'true');
    const before = service.record;
    await service.kill9();
    expect(await statusOf(service)).toEqual({ running: false });
    await service.start();
    expect(isAlive(before.temporal.pid)).toBe(false);
    expect(service.record).toMatchObject({ url: before.url, temporal: { address: before.temporal.address } });
    expect(await finish(hello)).toBe('completed');
  });

  test('restarts a Temporal server that dies', async () => {
    const hello = await saveCommands(service, 'host.revive', 'true');
    const { pid } = service.record.temporal;
    process.kill(pid, 'SIGKILL');
    await until(() => service.record.temporal.pid !== pid);
    expect(await finish(hello)).toBe('completed');
  });

  test('cannot be stopped from inside a run', async () => {
    const { code, stderr } = await service.cli(['stop'], { env: { HOLDFAST_RUN_ID: 'any' } });
    expect(code).toBe(2);
    expect(stderr).toContain('needs operator access');
  });

  test.each(['stop', 'SIGTERM'])(
    'drains on %s: the running effect ends, no other starts, and nothing auto-starts meanwhile',
    async (how) => {
      const file = (name) => join(service.work, `${how}.${name}`);
      const polling = service.pm('start', {
        ...(await saveCommands(service, `host.${how.toLowerCase()}`, held(how), `touch ${how}.after`)),
        waitSeconds: 50,
      });
      await until(() => existsSync(file('started')));
      const { pid, temporal } = service.record;

      const stopping = how === 'stop' ? service.spawnCli(['stop', '--drain', '60s']) : void process.kill(pid, how);
      await until(() => /step ?0/i.test(stopping ? stopping.output.stderr : service.record.waitingFor.join()));
      expect((await fetch(`${service.url}/readyz`)).status).toBe(503);
      const bridge = await service.connect({ transport: 'stdio' });
      expect((await bridge.pm('help')).error.message).toContain('is stopping');

      writeFileSync(file('release'), '');
      if (stopping) expect((await stopping.done).code).toBe(0);
      await until(() => !isAlive(pid));
      expect(isAlive(temporal.pid)).toBe(false);
      expect(existsSync(file('after'))).toBe(false);

      const { runUlid } = (await polling).run;
      await service.start();
      expect((await service.pm('get_run', { runUlid, waitSeconds: 50 })).run.status).toBe('completed');
      expect(readFileSync(file('started'), 'utf8')).toBe('x\n');
    },
  );

  test('stop after a crash ends what was left, and not a process that now has a recorded pid', async () => {
    const { record } = service;
    await service.kill9();
    const bystander = start('sleep', ['60']).child;
    onTestFinished(() => void bystander.kill());
    const reused = { ...record, pid: bystander.pid, temporal: { ...record.temporal, pid: bystander.pid } };
    writeFileSync(join(service.home, 'service.json'), JSON.stringify(reused));
    expect((await service.cli(['stop'])).stdout).toContain('not running');
    expect([record.temporal.pid, bystander.pid].map(isAlive)).toEqual([false, true]);
  });
});

describe('starting', () => {
  test('several commands at once share one service, which outlives them', async () => {
    const service = await emptyHome();
    const bridges = await Promise.all([1, 2, 3].map(() => service.connect({ transport: 'stdio' })));
    const replies = await Promise.all(bridges.map((bridge) => bridge.pm('help')));
    expect(replies.map((reply) => reply.ok)).toEqual([true, true, true]);
    await Promise.all(bridges.map((bridge) => bridge.close()));
    expect((await statusOf(service)).running).toBe(true);
    expect(readFileSync(join(service.home, 'service.log'), 'utf8').match(/Holdfast is ready/g)).toHaveLength(1);
  });

  test('recovers from a first start that died before Temporal had made its tables', async () => {
    const service = await emptyHome();
    const dying = join(service.home, 'dying-temporal');
    writeFileSync(dying, '#!/bin/sh\n: > "$4"\necho disk trouble >&2\nexit 1\n', { mode: 0o755 });
    const first = await service.cli(['serve'], { env: { HOLDFAST_TEMPORAL_BIN: dying } });
    expect(first.stderr).toContain('disk trouble');
    expect(existsSync(join(service.home, 'temporal.db'))).toBe(true);
    await service.start();
    expect((await fetch(`${service.url}/readyz`)).status).toBe(200);
  });

  test('never gives Temporal and Temporal Web the same port', async () => {
    const service = await emptyHome();
    const port = await freePort();
    writeFileSync(join(service.home, 'ports.json'), JSON.stringify({ temporal: port, temporalWeb: port }));
    await service.start();
    expect((await fetch(service.record.temporal.webUrl)).status).toBe(200);
  });

  test('takes no error for the banner of a Temporal server, and shows it', async () => {
    const service = await emptyHome();
    const failing = join(service.home, 'failing-temporal');
    writeFileSync(failing, '#!/bin/sh\necho "listen tcp $6:$8: bind: refused"\nexit 1\n', { mode: 0o755 });
    const { code, stderr } = await service.cli(['serve'], { env: { HOLDFAST_TEMPORAL_BIN: failing } });
    expect([code, stderr]).toEqual([1, expect.stringMatching(/exited while starting.*bind: refused/s)]);
  });

  test('waits for an external Temporal that is down, and says so', async () => {
    const port = await freePort();
    const service = await emptyHome({ env: { TEMPORAL_ADDRESS: `127.0.0.1:${port}` } });
    const started = service.start();
    await until(() => service.log.includes(`Waiting for Temporal at 127.0.0.1:${port}`));
    expect((await fetch(`${service.url}/healthz`)).status).toBe(200);
    expect((await fetch(`${service.url}/readyz`)).status).toBe(503);
    expect(await statusOf(service)).toMatchObject({
      state: 'starting',
      waitingFor: [expect.stringContaining(`${port}`)],
    });

    const temporal = await startTemporal(port);
    onTestFinished(temporal.stop);
    await started;
    const hello = await saveCommands(service, 'host.external', 'true');
    expect((await service.pm('start', { ...hello, waitSeconds: 50 })).run.status).toBe('completed');
    expect(existsSync(join(service.home, 'temporal.db'))).toBe(false);
  });

  test('installs Temporal once, from conda-forge, where micromamba is on PATH', async () => {
    const service = await emptyHome();
    const [bin, asked] = [join(service.work, 'bin'), join(service.work, 'asked')];
    mkdirSync(bin);
    const installer = `#!/bin/sh\necho "$*" >> '${asked}'\n/bin/mkdir -p "$5/bin"\n/bin/ln -s '${await temporalBinary(() => {})}' "$5/bin/temporal"\n`;
    writeFileSync(join(bin, 'micromamba'), installer, { mode: 0o755 });
    Object.assign(service.env, {
      PATH: bin,
      XDG_CACHE_HOME: join(service.work, 'cache'),
      HOLDFAST_TEMPORAL_BIN: undefined,
    });
    await service.start();
    await service.restart();
    expect(readFileSync(asked, 'utf8')).toMatch(/^create .* conda-forge temporalio-cli\n$/);
  });

  test('status says when the service is older than the CLI', async () => {
    const older = { ok: true, state: 'running', version: '0.0.1', role: 'all', waitingFor: [], problems: [] };
    const remote = await startMockHttp({ '/api/service_status': (_request, response) => sendJson(response, older) });
    onTestFinished(remote.close);
    const service = await emptyHome({ env: { HOLDFAST_URL: remote.url, HOLDFAST_TOKEN: 'any' } });
    expect((await statusOf(service)).problems).toEqual([expect.stringContaining('(0.0.1) is older than this CLI')]);
  });

  test('names the port that is in use', async () => {
    const other = createServer().listen(0, '127.0.0.1');
    onTestFinished(() => void other.close());
    await once(other, 'listening');
    const { port } = other.address();
    const { code, stderr } = await (await emptyHome()).cli(['serve'], { env: { HOLDFAST_PORT: `${port}` } });
    expect(code).toBe(1);
    expect(stderr).toContain(`Port ${port} on 127.0.0.1 is in use`);
  });

  test.each([
    [[], { HOLDFAST_PORT: 'eighty' }, 'HOLDFAST_PORT must be a number'],
    [[], { HOLDFAST_PUBLIC_URL: 'holdfast.example' }, 'HOLDFAST_PUBLIC_URL must be a URL'],
    [[], { HOLDFAST_TEMPORAL_BIN: './missing' }, 'not an executable file'],
    [['--role', 'worker'], {}, 'set HOLDFAST_DATABASE_URL and TEMPORAL_ADDRESS'],
  ])('refuses %j %j', async (args, env, message) => {
    const service = await emptyHome({ env: { HOLDFAST_DATABASE_URL: undefined, ...env } });
    expect(await service.cli(['serve', ...args])).toMatchObject({ code: 1, stderr: expect.stringContaining(message) });
  });
});
