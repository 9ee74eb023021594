import { expect, test } from 'vitest';
import { useService } from '../support/service.js';
import { until } from '../support/until.js';
import { historiesOf, replayErrors } from './histories.js';
import { patchedBuild } from './patched-build.js';
import { post, runsOn } from './runs.js';

// With a cache of two runs nearly every task is a replay, and with this limit every run continues as new.
const service = useService(() => ({
  env: {
    ...patchedBuild('host/worker.js', 'maxCachedWorkflows: 400', 'maxCachedWorkflows: 2'),
    HOLDFAST_TEMPORAL_ARGS: '--dynamic-config-value limit.historyCount.suggestContinueAsNew=30',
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

  const histories = await historiesOf(temporal());
  const continued = histories.filter(
    ({ history }) => history.events.at(-1).workflowExecutionContinuedAsNewEventAttributes,
  );
  expect(continued.length).toBeGreaterThan(5);
  expect(await replayErrors(service.home, histories, service.env.HOLDFAST_DATABASE_URL)).toEqual([]);
}, 150_000);
