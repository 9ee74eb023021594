import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { relative } from 'node:path';
import pg from 'pg';
import { afterAll, describe, expect, test } from 'vitest';
import which from 'which';
import { inCheckout } from '../support/docs.js';
import { hasPostgres, type Postgres, startPostgres } from '../support/postgres.js';
import { useService } from '../support/service.js';
import { startTemporal } from '../support/temporal.js';
import { until } from '../support/until.js';
import { patchedBuild } from './patched-build.js';
import { post, runsOn } from './runs.js';

/** While the store is out, a command ends, and a callback and a start are turned away. Nothing is lost by it. */
function outageTest(service) {
  const { save, start, stopped, openWait, scratch } = runsOn(service);
  return async (begin: () => unknown, end: () => unknown) => {
    const [ran, released] = [scratch(), scratch()];
    const script = `echo start >> ${ran.path}; until test -e ${released.path}; do sleep 0.05; done; echo end >> ${ran.path}`;
    const working = await start([{ id: 'work', shell: `${script}; echo kept` }, { shell: 'echo ${{ steps.work }}' }]);
    const waiting = await start([{ wait: {} }]);
    const { callbackUrl } = await openWait(waiting);
    const startAgain = { workflowKey: await save([{ set: 1 }]), clientRequestId: 'during' };
    await until(() => ran.lines().length === 1);

    await begin();
    writeFileSync(released.path, '');
    await until(() => service.log.includes('cannot record a result yet'));
    expect(await post(callbackUrl)).toBe(503);
    expect((await service.pm('start', startAgain)).error.code).toBe('unavailable');
    await end();

    expect(await post(callbackUrl)).toBe(200);
    const started = await service.pm('start', startAgain);
    expect(started.created).toBe(true);
    const runs = await Promise.all([working, waiting, started.run.runUlid].map(stopped));
    expect(runs.map(({ outputJson }) => outputJson)).toEqual(['kept', { outcome: 'ok', payload: {} }, 1]);
    expect(ran.lines()).toEqual(['start', 'end']);
  };
}

describe.skipIf(!which.sync('prlimit', { nothrow: true }))('SQLite', () => {
  const service = useService({ env: { HOLDFAST_DATABASE_URL: undefined } });
  const survive = outageTest(service);
  const limitFiles = (bytes) => execFileSync('prlimit', ['--pid', `${service.record.pid}`, `--fsize=${bytes}:`]);

  test('a store that cannot be written to loses nothing', () =>
    survive(
      () => limitFiles(1),
      () => limitFiles('unlimited'),
    ));
});

describe.skipIf(!hasPostgres)('PostgreSQL', () => {
  let postgres: Postgres;
  afterAll(() => postgres?.stop());
  const service = useService(async () => {
    postgres = await startPostgres();
    return { env: { HOLDFAST_DATABASE_URL: postgres.url } };
  });
  const survive = outageTest(service);
  const { start, read, stopped, temporal } = runsOn(service);

  test('an effect that is claimed just as its run is terminated is listed', async () => {
    const blocker = new pg.Client(postgres.url);
    await blocker.connect();
    const isBlocked = async (statement) => {
      await blocker.query('select pg_stat_clear_snapshot()');
      const blocked = "select 1 from pg_stat_activity where wait_event_type = 'Lock' and query like $1";
      return (await blocker.query(blocked, [`${statement}%`])).rowCount > 0;
    };
    await blocker.query('begin; lock table effects in exclusive mode');
    const runUlid = await start([{ id: 'work', shell: 'sleep 300' }]);
    await until(() => isBlocked('insert into "effects"'));
    await temporal().workflow.getHandle(runUlid).terminate();
    await until(async () => (await isBlocked('update "runs"')) || (await read(runUlid)).run.status === 'failed');
    await blocker.query('commit');

    await stopped(runUlid);
    expect((await read(runUlid, { includeSteps: true })).attempts).toMatchObject([{ stepKey: 'work' }]);
    const ended = 'select 1 from effects where "runId" = $1 and result is not null';
    await until(async () => (await blocker.query(ended, [runUlid])).rowCount === 1);
    await blocker.end();
  });

  test('a store that is away loses nothing', () =>
    survive(
      () => postgres.pids().map((pid) => process.kill(pid, 'SIGKILL')),
      () => postgres.revive(),
    ));
});

describe('Temporal', () => {
  let temporal: Awaited<ReturnType<typeof startTemporal>>;
  afterAll(() => temporal?.stop());
  const service = useService(async () => {
    temporal = await startTemporal();
    return { env: { TEMPORAL_ADDRESS: temporal.address } };
  });
  const { start, read, stopped, openWait } = runsOn(service);

  test('a start, a callback and a cancel taken while it is down outlive a service that starts before it', async () => {
    const [answered, cancelled] = [await start([{ wait: {} }]), await start([{ wait: {} }])];
    const [{ callbackUrl }] = await Promise.all([answered, cancelled].map(openWait));
    process.kill(temporal.pids()[0], 'SIGKILL');

    const late = await start([{ shell: 'echo late' }]);
    expect(await post(callbackUrl)).toBe(200);
    expect(await service.pm('cancel', { runUlid: cancelled })).toMatchObject({ cancelled: true });
    expect((await read(late)).run.status).toBe('pending');
    await service.kill9();
    const starting = service.start();
    await until(() => service.log.includes('Waiting for Temporal'));
    await Promise.all([temporal.revive(), starting]);

    const runs = await Promise.all([late, answered, cancelled].map(stopped));
    expect(runs.map(({ status }) => status)).toEqual(['completed', 'completed', 'cancelled']);
  });
});

describe('a build that cannot replay a run', () => {
  const service = useService();
  const { start, stopped, openWait, scratch } = runsOn(service);

  test('is reported, and the build before it finishes the run', async () => {
    const runUlid = await start([{ shell: 'true' }, { wait: {} }]);
    const { callbackToken } = await openWait(runUlid);
    const bundle = readFileSync(new URL('../../dist/workflow-bundle.js', import.meta.url), 'utf8');
    const { path } = scratch();
    writeFileSync(path, bundle.replace('${request.effect}: ', '${request.effect}! '));
    const { env } = service;
    service.env = {
      ...env,
      ...patchedBuild('host/worker.js', '../workflow-bundle.js', relative(inCheckout('dist/host'), path)),
    };
    await service.restart();
    await service.pm('input', { runUlid, callbackToken, payload: 7, waitSeconds: 0 });
    await until(async () => (await service.pm('events', { runUlid, eventTypes: ['workflow_stalled'] })).events[0]);
    await until(() => service.log.includes('A run is stalled'));

    service.env = env;
    await service.restart();
    expect((await stopped(runUlid)).outputJson.payload).toBe(7);
  });
});
