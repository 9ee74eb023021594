import { expect, test } from 'vitest';
import { useService } from '../support/service.js';
import { historiesOf, replayErrors } from './histories.js';
import { patchedBuild } from './patched-build.js';
import { runsOn } from './runs.js';

const delayed = (call, condition, ms) =>
  patchedBuild(
    'activities/activities.js',
    `timed(${call})`,
    `timed(delay(${condition} ? ${ms} : 0).then(() => ${call}))`,
  ).NODE_OPTIONS;

// A task is renewed every 2.4 s. The timer of `nap` fires in the third, and both slow activities end in the fourth.
const service = useService(() => ({
  env: {
    NODE_OPTIONS: [
      delayed('syncRun(store, execution(), report)', "report.summary.waitingOn[0]?.path === 'nap'", 7700),
      delayed('within(quickLaneMs, runner.join(execution(), request))', "request.path === 'slow'", 3400),
    ].join(' '),
  },
}));
const { run, temporal } = runsOn(service);

test('runs replay although their local activities outlasted several workflow tasks', async () => {
  const [nap, slow, quick] = [{ id: 'nap', sleep: '300ms' }, { id: 'slow', shell: 'true' }, { shell: 'true' }];
  const pipelines = [
    [nap, slow, quick],
    [nap, quick, slow, quick],
    [{ parallel: [nap, slow] }, quick],
    [{ parallel: [slow, { shell: 'sleep 1' }] }, nap, quick],
  ];
  const runs = await Promise.all(pipelines.map((steps) => run(steps)));
  expect(runs.map(({ status }) => status)).toEqual(pipelines.map(() => 'completed'));
  expect(await replayErrors(service.home, await historiesOf(temporal()), service.env.HOLDFAST_DATABASE_URL)).toEqual(
    [],
  );
});
