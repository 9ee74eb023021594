import { rmSync } from 'node:fs';
import { afterAll, describe, expect, test, vi } from 'vitest';
import { blocksOf, runScript } from '../support/docs.js';
import type { Json } from '../support/mcp-client.js';
import { startMockHttp } from '../support/mock-http.js';
import { useService } from '../support/service.js';
import { installPipeline } from './fixtures.js';

const chat = await startMockHttp();
afterAll(() => chat.close());
chat.routes['/hook'] = (_request, response) => response.end();
const service = useService({ config: { notify: { url: `${chat.url}/hook` } } });

/** Each look is a query to every schedule's workflow in Temporal, and quick polling would crowd out the ticks. */
const until = <T>(condition: () => Promise<T>) => vi.waitUntil(condition, { timeout: 60_000, interval: 500 });

const listed = async (name: string) =>
  (await service.gc('schedule_list')).schedules.find((schedule: Json) => schedule.name === name);
const runsOf = async (workflowKey: string): Promise<Json[]> => (await service.pm('list_runs', { workflowKey })).runs;
const inTemporal = async (name: string): Promise<string | undefined> =>
  new RegExp(`holdfast-${name}-\\w{26}`).exec((await service.temporal(['schedule', 'list'])).stdout)?.[0];

async function everySecond(name: string, pipeline: object, params = {}) {
  const file = installPipeline(service, name, pipeline);
  const added = await service.gc('schedule_add', { schedule: name, workflow: name, every: '1s', params });
  expect(added).toMatchObject({ ok: true, schedule: { name, status: 'active' } });
  return file;
}

/** Time has passed once another schedule has ticked twice. */
async function twoTicks(name: string) {
  await everySecond(name, { steps: [{ set: 1 }] });
  await until(async () => (await runsOf(name)).length >= 2);
  await service.gc('schedule_remove', { schedule: name });
}

describe.concurrent('a schedule', () => {
  test('starts runs with its inputs until it is paused, and again once it is resumed', async () => {
    const pipeline = { params: { count: { type: 'integer' } }, steps: [{ set: '${{ params.count + 1 }}' }] };
    await everySecond('counter', pipeline, { count: '41' });
    const { last_run } = await until(async () => {
      const schedule = await listed('counter');
      return schedule.last_run && schedule;
    });
    expect(await service.gc('wait', { id: last_run.execution_id })).toMatchObject({ status: 'complete', result: 42 });

    const paused = await service.gc('schedule_pause', { schedule: 'counter' });
    expect(paused.schedule).toMatchObject({ status: 'paused', next_at: null });
    const before = (await runsOf('counter')).length;
    await twoTicks('beside-paused');
    expect(await runsOf('counter')).toHaveLength(before);

    await service.gc('schedule_resume', { schedule: 'counter' });
    await until(async () => (await runsOf('counter')).length > before);
    await until(() => inTemporal('counter'));
    await service.gc('schedule_remove', { schedule: 'counter' });
    expect(await listed('counter')).toBeUndefined();
    await until(async () => !(await inTemporal('counter')));
  });

  test('skips ticks while its last run waits', async () => {
    await everySecond('gated', { steps: [{ approve: 'Go?' }] });
    await until(async () => /still waiting/.test((await listed('gated')).last_tick?.message));
    const runs = await runsOf('gated');
    expect(runs).toHaveLength(1);
    await service.pm('cancel', { runUlid: runs[0].runUlid });
    await until(async () => (await runsOf('gated')).length === 2);
    await service.gc('schedule_remove', { schedule: 'gated' });
  });

  test('is run by hand, but not beside its last run', async () => {
    installPipeline(service, 'by-hand', { steps: [{ approve: 'Go?' }] });
    await service.gc('schedule_add', { schedule: 'by-hand', workflow: 'by-hand', every: '1d' });
    const run = () => service.cli(['schedule', 'run', 'by-hand', '--detach']);
    expect((await Promise.all([run(), run()])).map(({ code }) => code).sort()).toEqual([0, 2]);
    const [{ runUlid }] = await runsOf('by-hand');
    expect((await service.cli(['show', runUlid])).stdout).toContain('by schedule:by-hand');
  });

  test('is not frozen by a blocked run', async () => {
    await everySecond('halting', { steps: [{ halt: 'Stop.' }] });
    await until(async () => (await runsOf('halting')).filter((run) => run.status === 'blocked').length >= 2);
    await service.gc('schedule_remove', { schedule: 'halting' });
  });

  test('tells once why a tick started nothing, and recovers by itself', async () => {
    rmSync(await everySecond('vanishing', { steps: [{ set: 1 }] }));
    await until(async () => (await listed('vanishing')).last_tick?.code === 'not_found');
    expect((await service.cli(['schedule', 'list'])).stdout).toContain('vanishing: There is no workflow "vanishing"');
    expect((await service.cli(['doctor'])).stdout).toMatch(/✗ Schedules.*vanishing: There is no workflow/s);
    const told = () =>
      chat.requests.map(({ body }) => JSON.parse(body)).filter(({ schedule }) => schedule === 'vanishing');
    await until(async () => told().length > 0);
    await twoTicks('beside-vanished');
    expect(told()).toMatchObject([{ runId: null, status: 'failed', text: expect.stringContaining('(not_found)') }]);
    installPipeline(service, 'vanishing', { steps: [{ set: 2 }] });
    await until(async () => (await listed('vanishing')).last_tick.outcome === 'started');
    await service.gc('schedule_remove', { schedule: 'vanishing' });
  });
});

describe.concurrent('a new schedule', () => {
  test.for([
    [{ cron: '61 * * * *' }, /minute/i],
    [{ cron: '0 0 9 * * *' }, /five fields/],
    [{ cron: '0 0 31 2 *' }, /No date matches/],
    [{ cron: '0 9 * * *', timezone: 'Mars/Olympus' }, /not a time zone/],
    [{ every: '15' }, /with a unit/],
    [{ every: '500ms' }, /whole seconds/],
    [{ every: '1h', timezone: 'UTC' }, /only to cron/],
    [{ every: '1h', cron: '@daily' }, /exactly one/],
    [{}, /exactly one/],
    [{ every: '1h', workflow: 'nowhere' }, /no workflow "nowhere"/],
    [{ every: '1h', params: {} }, /who/],
    [{ every: '1h', params: { who: 'Ada', whom: 1 } }, /whom/],
    [{ every: '1h', schedule: 'a b' }, /cannot name/],
  ] as const)('is refused with %j', async ([args, message], { task }) => {
    const name = `refused${task.id}`;
    installPipeline(service, name, { params: { who: { type: 'string', required: true } }, steps: [{ set: 1 }] });
    const reply = await service.gc('schedule_add', { schedule: name, workflow: name, params: { who: 'Ada' }, ...args });
    expect(reply.error.message).toMatch(message);
    expect(reply.error.code).not.toBe('unavailable');
    expect(await listed(name)).toBeUndefined();
  });

  test('is listed as lost once Temporal no longer has it', async () => {
    installPipeline(service, 'stray', { steps: [{ set: 1 }] });
    await service.gc('schedule_add', { schedule: 'stray', workflow: 'stray', every: '1d' });
    await service.temporal(['schedule', 'delete', '-s', await until(() => inTemporal('stray'))]);
    expect(await listed('stray')).toMatchObject({ status: 'lost', next_at: null });
    expect((await service.gc('schedule_remove', { schedule: 'stray' })).ok).toBe(true);
  });

  test('fires on either the day or the weekday, as cron does', async () => {
    installPipeline(service, 'either', { steps: [{ set: 1 }] });
    const { schedule } = await service.gc('schedule_add', {
      schedule: 'either',
      workflow: 'either',
      cron: '0 0 13 * 5',
    });
    const next = new Date();
    do next.setUTCHours(24, 0, 0, 0);
    while (next.getUTCDate() !== 13 && next.getUTCDay() !== 5);
    expect(schedule.next_at).toBe(next.toISOString());
  });

  test("runs the manual's example", async () => {
    installPipeline(service, 'backup', { params: { target: { type: 'string' } }, steps: [{ set: 1 }] });
    await runScript(service, blocksOf('docs/schedules.md', 'sh')[0]);
    expect(await listed('nightly')).toMatchObject({
      status: 'active',
      params: { target: 's3' },
      last_run: { status: 'completed' },
    });
    expect(await listed('often')).toBeUndefined();
  });

  test('keeps its time zone, and adding it twice is harmless', async () => {
    installPipeline(service, 'report', { params: { to: { type: 'string' } }, steps: [{ set: 1 }] });
    const add = ['schedule', 'add', '日報', 'report', '--cron', '0 9 * * *', '--timezone', 'Asia/Tokyo', '-i'];
    expect((await service.cli([...add, 'to=Ada'])).stdout).toMatch(
      /is active\. Its next tick is at .* 09:00:00 Asia\/Tokyo/,
    );
    expect((await service.cli([...add, 'to=Ada'])).code).toBe(0);
    expect(await service.cli([...add, 'to=Bo'])).toMatchObject({ code: 2, stderr: expect.stringMatching(/different/) });
    await service.gc('schedule_remove', { schedule: '日報' });
    expect((await service.gc('schedule_resume', { schedule: '日報' })).error.code).toBe('not_found');
  });
});

test('a list that meets a removal answers, and does not call that schedule lost', async () => {
  installPipeline(service, 'brief', { steps: [{ set: 1 }] });
  for (let round = 0; round < 15; round++) {
    await service.gc('schedule_add', { schedule: 'brief', workflow: 'brief', every: '1h' });
    const changes = ['schedule_pause', 'schedule_remove'].map((action) => service.gc(action, { schedule: 'brief' }));
    const [shown] = await Promise.all([listed('brief'), ...changes]);
    expect(shown?.status).not.toBe('lost');
  }
});

test('ticks that were missed while the service was down run once', async () => {
  installPipeline(service, 'missed', { steps: [{ set: 1 }] });
  await service.gc('schedule_add', { schedule: 'missed', workflow: 'missed', every: '1s' });
  const scheduleId = await until(() => inTemporal('missed'));
  await service.kill9();
  const downAt = Date.now();
  // The Temporal server outlives the crash, and goes on ticking with no worker.
  await until(async () => {
    const { stdout } = await service.temporal(['schedule', 'describe', '-s', scheduleId, '-o', 'json']);
    return Number(JSON.parse(stdout).info.overlapSkipped) >= 3;
  });
  await service.start();
  const madeUp = async () => (await runsOf('missed')).filter((run) => Number(new Date(run.createdAt)) > downAt);
  await until(async () => (await madeUp()).length >= 3);
  await service.gc('schedule_pause', { schedule: 'missed' });
  // Each tick that starts a run was due after the run before it, so three runs cannot share a second.
  const seconds = (await madeUp()).map((run) => Math.floor(Number(new Date(run.createdAt)) / 1000));
  expect(new Set(seconds).size).toBe(seconds.length);
});
