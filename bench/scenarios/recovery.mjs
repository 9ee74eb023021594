import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { report, timed } from '../measure.mjs';
import { Rig, until } from '../rig.mjs';

const worstOf = async (count, read) => (count === 0 ? 0 : Math.max(await read(), await worstOf(count - 1, read)));

function isAlive(pid) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

export default async function recovery(use) {
  const rig = await use(new Rig().start());
  const start = async (workflowKey) => (await rig.pm('start', { workflowKey })).run.runUlid;
  const pidFile = join(rig.home, 'pid');
  const written = () => until(() => existsSync(pidFile) && Number(readFileSync(pidFile, 'utf8')));

  await rig.saved({ name: 'long', steps: [{ shell: 'echo $$ > pid; exec sleep 600' }] });
  const cancelCommand = async () => {
    rmSync(pidFile, { force: true });
    const runUlid = await start('long');
    const pid = await written();
    return timed(() => Promise.all([rig.pm('cancel', { runUlid }), until(() => !isAlive(pid))]));
  };
  report.under('Cancel to dead command, worst of 10', await worstOf(10, cancelCommand), 'ms', 1000);

  await rig.saved({
    name: 'busy',
    steps: [{ shell: 'echo 1 > pid' }, { repeat: 10_000, steps: [{ shell: 'echo hi' }] }],
  });
  const startBusy = async () => {
    rmSync(pidFile, { force: true });
    const runUlid = await start('busy');
    await written();
    await sleep(Math.random() * 300);
    return runUlid;
  };
  const cancelChain = async () => {
    const runUlid = await startBusy();
    return timed(async () => assert.equal((await rig.pm('cancel', { runUlid })).run.status, 'cancelled'));
  };
  report.under('Cancel during a chain of quick steps, worst of 10', await worstOf(10, cancelChain), 'ms', 1000);

  const cpuSeconds = (pid) => {
    const [, fields] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ');
    const [user, system] = fields.split(' ').slice(11, 13);
    return (Number(user) + Number(system)) / Number(execFileSync('getconf', ['CLK_TCK']));
  };
  if (process.platform === 'linux') {
    // V8 goes on collecting for a while after the work.
    await sleep(30_000);
    const pids = { Holdfast: rig.record.pid, 'the Temporal server': rig.record.temporal.pid };
    const before = Object.values(pids).map(cpuSeconds);
    await sleep(20_000);
    for (const [index, [name, pid]] of Object.entries(pids).entries()) {
      report.under(`Idle CPU of ${name}`, ((cpuSeconds(pid) - before[index]) / 20) * 100, '% of a core');
    }
  }

  // On SQLite there is one worker, so it is restarted. The scenario `failover` has two.
  const external = await use(new Rig({ env: { TEMPORAL_ADDRESS: rig.record.temporal.address } }).start());
  await external.saved({
    name: 'ticking',
    steps: [{ repeat: 10_000, steps: [{ shell: 'echo 1 > pid', idempotent: true }] }],
  });
  await external.pm('start', { workflowKey: 'ticking' });
  const tick = join(external.home, 'pid');
  const crash = async () => {
    await until(() => existsSync(tick));
    // Past the task that the last kill cut short: Temporal backs off when one task times out again and again.
    await sleep(1500 + Math.random() * 300);
    return timed(async () => {
      await external.kill('SIGKILL');
      const starting = external.start();
      // Commands of the dead worker are killed within milliseconds.
      await sleep(200);
      rmSync(tick, { force: true });
      await Promise.all([starting, until(() => existsSync(tick))]);
    });
  };
  report.under(
    '`kill -9` of the worker in mid-task to the next step, restart included, worst of 10',
    await worstOf(10, crash),
    'ms',
    5000,
  );
}
