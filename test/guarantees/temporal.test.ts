import { randomUUID } from 'node:crypto';
import { RawValue } from '@temporalio/common';
import { describe, expect, test } from 'vitest';
import { isAlive } from '../support/processes.js';
import { useService } from '../support/service.js';
import { until } from '../support/until.js';
import { post, runsOn } from './runs.js';

const service = useService();
const { save, start, read, stopped, run, openWait, scratch, temporal } = runsOn(service);
const handle = (runId, executionId?) => temporal().workflow.getHandle(runId, executionId);

const closedAs = (runId, executionId?) =>
  until(async () => {
    const { name } = (await handle(runId, executionId).describe()).status;
    return name !== 'RUNNING' && name;
  });

/** A run, its child and its grandchild, each with a command under way. */
async function busyTree() {
  const [pids, cleanUps] = [scratch(), scratch()];
  const command = { shell: `echo $$ >> ${pids.path}; exec sleep 300` };
  const child = await save([{ parallel: [command, { call: await save([command]) }] }]);
  const cleanUp = { shell: `echo done >> ${cleanUps.path}` };
  const runId = await start([{ parallel: [command, { call: child }] }], { finally: [cleanUp] });
  await until(() => pids.lines().length === 3);
  async function statusesAtEnd() {
    await until(() => !pids.lines().map(Number).some(isAlive));
    const { runs } = await service.pm('list_runs', { rootRunUlid: runId });
    const ids = runs.map(({ runUlid }) => runUlid).sort();
    for (const id of ids) await closedAs(id);
    return Promise.all(ids.map(async (id) => (await stopped(id)).status));
  }
  return { runId, pids, cleanUps, statusesAtEnd };
}

async function reset(workflowId, toTask: 'first' | 'last') {
  const { events } = await handle(workflowId).fetchHistory();
  const tasks = events.filter((event) => event.workflowTaskCompletedEventAttributes);
  const { runId } = await temporal().workflowService.resetWorkflowExecution({
    namespace: 'default',
    workflowExecution: { workflowId },
    workflowTaskFinishEventId: tasks.at(toTask === 'first' ? 0 : -1).eventId,
    requestId: randomUUID(),
  });
  return runId;
}

describe.concurrent('what an operator does in Temporal', () => {
  test('a cancel ends the run, its descendants and their commands, and cleans up', async () => {
    const { runId, cleanUps, statusesAtEnd } = await busyTree();
    await handle(runId).cancel();
    expect(await statusesAtEnd()).toEqual(['cancelled', 'cancelled', 'cancelled']);
    expect(await closedAs(runId)).toBe('CANCELLED');
    expect(cleanUps.lines()).toEqual(['done']);
  });

  test('a terminate fails the run for good, and ends its descendants and their commands', async () => {
    const { runId, statusesAtEnd } = await busyTree();
    await handle(runId).terminate();
    expect(await statusesAtEnd()).toEqual(['failed', 'cancelled', 'cancelled']);
    const { run, attempts } = await read(runId, { includeSteps: true });
    expect(run.errorJson.category).toBe('terminated');
    expect(attempts.filter(({ endedAt }) => endedAt === null)).toEqual([]);
    expect((await service.api('admin', { action: 'retry', runUlid: runId })).error.code).toBe('not_retryable');
  });

  test('a terminated child fails the step that called it', async () => {
    const runId = await start([{ call: await save([{ wait: {} }]) }]);
    const childId = await until(async () => (await read(runId, { includeChildren: true })).children.runs[0].runUlid);
    const { callbackUrl } = await openWait(childId);
    await handle(childId).terminate();
    expect((await stopped(runId)).errorJson.details).toMatchObject({ category: 'terminated' });
    expect(await post(callbackUrl)).toBe(410);
  });

  test.each(['first', 'last'] as const)('a reset of a live run to its %s task executes nothing', async (task) => {
    const { runId, pids, statusesAtEnd } = await busyTree();
    await reset(runId, task);
    expect(await statusesAtEnd()).toEqual(['failed', 'cancelled', 'cancelled']);
    expect(pids.lines()).toHaveLength(3);
  });

  test.each(['first', 'last'] as const)('a reset of a completed run to its %s task executes nothing', async (task) => {
    const ran = scratch();
    const command = { shell: `echo ran >> ${ran.path}` };
    const { runUlid } = await run([command, { sleep: '50ms' }, command]);
    await closedAs(runUlid);
    expect(await closedAs(runUlid, await reset(runUlid, task))).toBe('FAILED');
    expect(ran.lines()).toHaveLength(2);
    expect((await stopped(runUlid)).status).toBe('completed');
  });

  test('a duplicate start, and one made by hand, execute nothing and leave the run retryable', async () => {
    const ran = scratch();
    const { runUlid } = await run([{ id: 'work', shell: `echo ran >> ${ran.path}; test $(wc -l < ${ran.path}) = 2` }]);
    await closedAs(runUlid);
    const { type, taskQueue } = await handle(runUlid).describe();
    const starts = [
      [runUlid, { runId: runUlid, epoch: 1 }],
      [runUlid, { runId: runUlid, epoch: 2 }],
      ['by-hand', { runId: runUlid, epoch: 1 }],
      ['by-hand', undefined],
    ];
    for (const [workflowId, input] of starts) {
      const result = temporal().workflow.execute(type, { workflowId, taskQueue, args: [input] });
      await expect(result).rejects.toMatchObject({ cause: { type: 'superseded' } });
    }
    expect(ran.lines()).toHaveLength(1);
    await service.pm('retry_step', { runUlid, stepKey: 'work', expectedAttempt: 1 });
    expect((await stopped(runUlid)).status).toBe('completed');
    expect(ran.lines()).toHaveLength(2);
  });

  test('a signal that cannot be decoded is recorded, and the run goes on', async () => {
    const runId = await start([{ id: 'reply', wait: {} }]);
    await openWait(runId);
    for (const encoding of ['binary/encrypted', 'json/plain']) {
      const payload = { metadata: { encoding: Buffer.from(encoding) }, data: Buffer.from('{not json') };
      await handle(runId).signal('input', RawValue.fromPayload(payload));
    }
    await handle(runId).signal('input', { stepKey: 'reply', payload: 7 });
    expect((await stopped(runId)).outputJson).toEqual({ outcome: 'ok', payload: 7 });
    expect((await service.pm('events', { runUlid: runId, eventTypes: ['signal_rejected'] })).events).toHaveLength(2);
  });
});

describe.concurrent('the record of a live run', () => {
  test('shows a step as completed while another goes on', async () => {
    const steps = [
      { id: 'short', shell: 'sleep 0.5' },
      { id: 'long', shell: 'sleep 300' },
    ];
    const runUlid = await start([{ parallel: steps }]);
    await until(async () => (await read(runUlid, { stepKey: 'short' })).result.status === 'completed');
    expect((await read(runUlid, { stepKey: 'long' })).result.status).toBe('running');
    await service.pm('cancel', { runUlid });
  });

  test('shows each child of a call that timed out and was retried', async () => {
    const call = { call: await save([{ wait: {} }]), timeout: '300ms', retry: { attempts: 2, delay: '10ms' } };
    const { runUlid, errorJson } = await run([call]);
    expect(errorJson.category).toBe('timeout');
    expect((await read(runUlid, { includeChildren: true })).children.byStatus).toEqual({ cancelled: 2 });
  });
});
