import { fileURLToPath } from 'node:url';
import { DefaultLogger, Runtime, Worker } from '@temporalio/worker';
import { expect, test } from 'vitest';
import { payloadStorage } from '../../src/host/payload-storage.js';
import { openStore } from '../../src/store/open.js';
import { useService } from '../support/service.js';
import { until } from '../support/until.js';
import { patchedBuild } from './patched-build.js';
import { post, runsOn } from './runs.js';

// With a cache of two runs nearly every task is a replay, and with this limit every run continues as new.
const service = useService(() => ({
  env: {
    ...patchedBuild('host/worker.js', 'maxCachedWorkflows: 400', 'maxCachedWorkflows: 2'),
    HOLDFAST_TEMPORAL_ARGS: '--dynamic-config-value limit.historyCount.suggestContinueAsNew=60',
  },
}));
const { save, start, stopped, openWait, scratch, temporal } = runsOn(service);
const numbers = (count) => Array.from({ length: count }, (_, index) => `${index}`);

/** Effects end out of order, in the quick lane and outside it, and some results are offloaded. */
const fanOut = (ran) => ({
  id: 'items',
  each: 'range(24)',
  concurrency: 6,
  steps: [
    {
      id: 'own',
      shell: `echo \${{ item }} >> ${ran.path}; sleep \${{ [0, 0.04, 0, 0.15, 0.01][item % 5] }}; echo \${{ item }}`,
    },
    { if: 'item % 4 == 0', sleep: '20ms' },
    { if: 'item % 7 == 0', shell: 'seq 6000' },
    { shell: 'echo ${{ steps.own }}' },
  ],
});

async function signalsToTheEnd() {
  const ran = scratch();
  const runId = await start([fanOut(ran)]);
  const ended = stopped(runId);
  let isOver = false;
  void ended.finally(() => {
    isOver = true;
  });
  // A signal during a task that closes the execution makes Temporal discard that task.
  await until(async () => {
    await temporal()
      .workflow.getHandle(runId)
      .signal('noise')
      .catch(() => {});
    return isOver;
  }, 85_000);
  expect((await ended).outputJson).toEqual(numbers(24));
  expect(ran.lines().sort()).toEqual(numbers(24).sort());
}

async function loopBesideWaitAndChild() {
  const passes = scratch();
  const runId = await start(
    [
      {
        parallel: [
          { id: 'reply', wait: {}, timeout: '1h' },
          { id: 'child', call: await save([fanOut(scratch())]) },
          { repeat: 300, steps: [{ shell: `echo \${{ index }} >> ${passes.path}` }] },
        ],
      },
    ],
    { result: '${{ [steps.reply.payload, steps.child] }}' },
  );
  const { callbackUrl } = await openWait(runId);
  await until(() => passes.lines().length >= 300, 85_000);
  expect(await post(callbackUrl, '{"n":1}')).toBe(200);
  expect((await stopped(runId)).outputJson).toEqual([{ n: 1 }, numbers(24)]);
  expect(passes.lines()).toEqual(numbers(300));
}

async function cancelInFlight() {
  const [ran, cleanUps] = [scratch(), scratch()];
  const runId = await start([{ repeat: 1000, steps: [fanOut(ran)] }], {
    finally: [{ repeat: 70, steps: [{ shell: `echo \${{ index }} >> ${cleanUps.path}` }] }],
  });
  await until(() => ran.lines().length > 20, 85_000);
  await temporal().workflow.getHandle(runId).cancel();
  expect((await stopped(runId)).status).toBe('cancelled');
  expect(cleanUps.lines()).toEqual(numbers(70));
}

async function moreTimersThanTheHistoryHolds() {
  const runId = await start([
    { each: 'range(64)', concurrency: 64, steps: [{ sleep: '100ms' }, { set: '${{ string(item) }}' }] },
  ]);
  expect((await stopped(runId)).outputJson).toEqual(numbers(64));
}

test('a mixed load gives the right results while it is evicted and continued, and every history replays', async () => {
  await Promise.all([signalsToTheEnd(), loopBesideWaitAndChild(), cancelInFlight(), moreTimersThanTheHistoryHolds()]);
  expect(service.log).not.toMatch(/nondeterminism/i);

  const executions = [];
  for await (const execution of temporal().workflow.list()) executions.push(execution);
  expect(executions.filter(({ status }) => status.name === 'CONTINUED_AS_NEW').length).toBeGreaterThan(5);
  const histories = await Promise.all(
    executions.map(async ({ workflowId, runId }) => {
      return { workflowId, history: await temporal().workflow.getHandle(workflowId, runId).fetchHistory() };
    }),
  );

  Runtime.install({ logger: new DefaultLogger('ERROR') });
  const databaseUrl = service.env.HOLDFAST_DATABASE_URL;
  const { store } = await openStore({ home: service.home, databaseUrl, onError: () => {} });
  const workflowBundle = { codePath: fileURLToPath(new URL('../../dist/workflow-bundle.js', import.meta.url)) };
  const errors = [];
  const replays = Worker.runReplayHistories({ workflowBundle, dataConverter: payloadStorage(store) }, histories);
  for await (const { error } of replays) errors.push(error);
  await store.close();
  expect(errors).toEqual(histories.map(() => undefined));
}, 150_000);
