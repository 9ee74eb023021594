import assert from 'node:assert/strict';
import { atOnce, report, timed } from '../measure.mjs';
import { Rig } from '../rig.mjs';

const count = 10_000;

export default async function parked(use) {
  const rig = await use(new Rig().start());
  const peakMiB = { service: 0, temporal: 0 };
  const sample = (index) => {
    if (index % 100 !== 0) return;
    peakMiB.service = Math.max(peakMiB.service, rig.memoryMiB());
    peakMiB.temporal = Math.max(peakMiB.temporal, rig.memoryMiB(rig.record.temporal.pid));
  };
  const park = await rig.saved(
    { name: 'parked', steps: [{ id: 'reply', wait: {} }, { set: '${{ steps.reply.payload }}' }] },
    'waiting',
  );
  const runs = [];
  await atOnce(32, count, async (index) => {
    const { runUlid } = await park();
    runs[index] = { runUlid, ...(await rig.pm('get_run', { runUlid, includeWaits: true })).waits[0] };
    sample(index);
  });
  await rig.kill('SIGKILL');
  await rig.start();
  const complete = async (index) => {
    const { runUlid, callbackToken } = runs[index];
    const { run } = await rig.pm('input', { runUlid, callbackToken, payload: { index }, waitSeconds: 120 });
    assert.deepEqual([run.status, run.outputJson], ['completed', { index }]);
    sample(index);
  };
  const tookMs = await timed(() => atOnce(64, count, complete));
  report.under('10,000 waiting runs, `kill -9`, then all completed', tookMs / 1000, 's');
  report.under('Peak memory of the service meanwhile', peakMiB.service, 'MiB', 1024);
  report.under('Peak memory of its Temporal server', peakMiB.temporal, 'MiB');
}
