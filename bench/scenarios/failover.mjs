import assert from 'node:assert/strict';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { report } from '../measure.mjs';
import { Rig, times, until } from '../rig.mjs';

const kills = 5;

/** Two workers on PostgreSQL. One is killed and stays dead until every run has moved. */
export default async function failover(use) {
  const databaseUrl = process.env.BENCH_DATABASE_URL;
  assert(databaseUrl, 'Set BENCH_DATABASE_URL to an empty PostgreSQL database.');
  const owner = await use(new Rig().start());
  const env = { HOLDFAST_DATABASE_URL: databaseUrl, TEMPORAL_ADDRESS: owner.record.temporal.address };
  const [survivor, victim] = [await use(new Rig({ env }).start()), await use(new Rig({ env }).start())];
  const database = new pg.Client(databaseUrl);
  await use(database.connect().then(() => ({ stop: () => database.end() })));

  const tick = { shell: `touch ${survivor.home}/$HOLDFAST_RUN_ID; sleep 0.05`, idempotent: true };
  await survivor.saved({ name: 'ticking', steps: [{ repeat: 10_000, every: '500ms', steps: [tick] }] });
  const started = await Promise.all(
    times(20, (index) => [survivor, victim][index % 2].pm('start', { workflowKey: 'ticking' })),
  );
  const runIds = started.map(({ run }) => run.runUlid);
  const tickedAt = (runId) => statSync(join(survivor.home, runId), { throwIfNoEntry: false })?.mtimeMs ?? 0;
  const claims = 'select from effects join workers on workers.id = "workerId" where strpos(place, $1) > 0';
  const victimRunsCommand = async () => (await database.query(claims, [victim.home])).rowCount > 0;

  const worstMs = { other: 0, cutShort: 0 };
  for (let kill = 0; kill < kills; kill++) {
    // A worker that has just started holds no run, so it is given one, and dies in the middle of a command.
    runIds.push((await victim.pm('start', { workflowKey: 'ticking' })).run.runUlid);
    await sleep(3000 + Math.random() * 500);
    await until(victimRunsCommand);
    const killedAt = Date.now();
    await victim.kill('SIGKILL');
    // A tick that was under way at the kill proves nothing.
    const moved = (runId) => until(() => tickedAt(runId) > killedAt + 200 && tickedAt(runId) - killedAt);
    const delaysMs = await Promise.all(runIds.map(moved));
    const { rows } = await database.query('select "runId" from effects where executions > 1 and "startedAt" > $1', [
      killedAt - 2000,
    ]);
    for (const [index, runId] of runIds.entries()) {
      const kind = rows.some((row) => row.runId === runId) ? 'cutShort' : 'other';
      worstMs[kind] = Math.max(worstMs[kind], delaysMs[index]);
    }
    await victim.start();
  }
  assert(worstMs.cutShort > 0, 'No kill cut a command short.');
  report.under(
    `One of two workers dies: a run whose command it ran moves again, worst of ${kills} kills`,
    worstMs.cutShort,
    'ms',
  );
  report.under('The same for every other run, of 20 or more', worstMs.other, 'ms', 5000);
}
