import assert from 'node:assert/strict';
import { atOnce, report, timed } from '../measure.mjs';
import { Rig } from '../rig.mjs';

const count = 48;

/** Each run has to be replayed before it can go on, which takes a good part of a workflow task's timeout. */
export default async function herd(use) {
  const rig = await use(new Rig().start());
  const steps = [{ repeat: 150, steps: [{ shell: 'true' }] }, { wait: {} }];
  const park = await rig.saved({ name: 'herd', steps }, 'waiting');
  const waits = [];
  await atOnce(4, count, async () => {
    waits.push((await rig.pm('get_run', { runUlid: (await park()).runUlid, includeWaits: true })).waits[0]);
  });
  await rig.kill('SIGKILL');
  await rig.start();
  const complete = async ({ runUlid, callbackToken }) => {
    const { run } = await rig.pm('input', { runUlid, callbackToken, waitSeconds: 300 });
    assert.equal(run.status, 'completed');
  };
  const tookMs = await timed(() => Promise.all(waits.map(complete)));
  report.under('48 runs of 150 steps wait, `kill -9`, then all woken at once', tookMs / 1000, 's');
}
